/* The pipeline's state for each sampled process. For the drain thread. */
#pragma once

#include "pipeline/native_code.h"

struct process_state {
	struct queue *queue;
	struct process_metadata *metadata;
	uint32_t metadata_revision;
	struct process_settings settings;
	struct process_settings settings_in_kernel;
	uint64_t settings_stored_ns; /* time of the last store; 0 if never */
	uint32_t max_unknown_stack_depth;
	struct remote_memory memory;
	struct runtime_process runtimes[MAX_RUNTIMES]; /* in the order of the registry */
};

struct process_state *process_state_get_or_create(struct live_process *process, struct queue *queue,
						  struct runtime_host *host);
/* The retire callback for process_table_create(). */
void process_state_retire(struct live_process *process);
/* Returns the metadata that queued samples refer to. It is replaced when `process` changes. */
struct process_metadata *process_state_get_metadata(struct process_state *state,
						    const struct live_process *process);
