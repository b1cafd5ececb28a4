/* The target processes, kept up to date by records in time order. For the drain thread. */
#pragma once

#include "process/live_process.h"

struct process_table_options {
	struct io_worker_pool *io_worker_pool;
	const struct process_access *access;
	struct binary_set *binaries;
	bool command_lines;
	/* Called just before a process that has a state is freed. */
	void (*retire)(struct live_process *process);
};

struct process_table *process_table_create(const struct process_table_options *options);
/* Removes every process, and discards the completed snapshots. */
void process_table_clear(struct process_table *table);
void process_table_destroy(struct process_table *table);

/* Starts tracking `pid`, which is about to call exec. */
void process_table_expect(struct process_table *table, uint32_t pid);
/* Applies any record except a sample. Records of untracked processes are ignored. */
void process_table_apply(struct process_table *table, const struct record_header *record);
/* Call once all records up to `watermark_ns` are applied. Returns true if a snapshot completed. */
bool process_table_advance(struct process_table *table, uint64_t watermark_ns);
bool process_table_awaits_snapshots(const struct process_table *table);

/* Returns the borrowed process of `sample`, never nullptr: an unknown process is added. */
struct live_process *process_table_find(struct process_table *table,
					const struct sample_header *sample);
/* Returns the borrowed address space. It is empty during a record gap, to avoid wrong names. */
struct address_space *live_process_get_space(const struct live_process *process);
