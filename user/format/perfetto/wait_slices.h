/*
 * Writes waits as slices with their stacks, and arrows from their wakers. These are for Perfetto's
 * UI only: unspool reads the samples.
 */
#pragma once

#include "format/perfetto/stack_writer.h"
#include "format/perfetto/track_writer.h"

struct thread_waits;

/* Zero-initialize, then set the first three members to those of the main sequence. */
struct wait_slices {
	struct track_writer *tracks;
	struct stack_writer *stacks;
	uint64_t *time_us; /* the delta clock */

	VECTOR(struct thread_waits) threads; /* by iid */
	size_t flushed_count;
};

/* `thread_iid` is that of sample->thread. A wait in segments is written at its last one. */
void wait_slices_add(struct wait_slices *slices, const struct sample *sample, uint32_t thread_iid);
/* At the end of a segment, writes the next thread's open wait. Returns false after the last. */
bool wait_slices_flush_next(struct wait_slices *slices);
void wait_slices_clear(struct wait_slices *slices);
