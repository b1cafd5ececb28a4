/*
 * The drain thread's stage: reads a record source, applies process and mapping records to the
 * process table, and pushes unwound samples to the queue.
 */
#pragma once

#include "pipeline/native_code.h"
#include "pipeline/record_source.h"

struct dispatcher;

struct dispatcher_options {
	/* Borrowed. */
	struct record_source *source;
	struct intern_table *diagnostics; /* receives lines for the summary */

	uint32_t command_pid; /* a process that is a target from its exec on; 0 if none */
	bool command_lines;
	uint8_t allocation_type; /* the index of alloc_space, if the source has allocations */
};

/* What a batch contained, for choosing the time of the next poll. */
struct batch_summary {
	bool has_samples;
	bool has_new_program;
	bool has_deferred_samples;
	bool has_changed_settings;
	bool needs_regular_polls; /* see settings_need_regular_polls() */
};

/* Borrows `natives`, which has the I/O workers and the queue. */
struct dispatcher *dispatcher_create(const struct dispatcher_options *options,
				     struct native_context *natives);
/* Retires every process and file through the queue. */
void dispatcher_retire_all(struct dispatcher *dispatcher);
/* Requires that the output thread and the I/O workers have finished. */
void dispatcher_destroy(struct dispatcher *dispatcher);

/* Processes one batch of records, and retries deferred samples. Blocks only if the source can. */
[[nodiscard]] struct error *dispatcher_poll(struct dispatcher *dispatcher,
					    struct batch_summary *summary);
/* Whether a poll should follow as soon as an I/O job has finished. */
bool dispatcher_has_pending_io(const struct dispatcher *dispatcher);
/* Blocks, without a timeout, until no I/O job is left that could complete a deferred sample. */
void dispatcher_wait_for_io(struct dispatcher *dispatcher);
/* Queues the deferred samples with whatever is available. */
void dispatcher_flush_deferred(struct dispatcher *dispatcher);
/* Queues the losses counted so far. Returns a time before which every sample has been queued. */
uint64_t dispatcher_report_losses(struct dispatcher *dispatcher);
