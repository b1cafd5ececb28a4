/*
 * Pairs frees with sampled blocks by process and address, and gives each block an id, so that no
 * address leaves the drain thread. A block's changes are queued after its sample, which can be
 * deferred. Its memory follows the blocks in use.
 */
#pragma once

#include "abi/control.h"
#include "pipeline/queue.h"

struct tracked_block;
struct tracked_heap;

/* Zero-initialize, then set the first two members. */
struct heap_tracker {
	struct queue *queue;
	uint8_t sample_type; /* the index of alloc_space */
	struct tracked_heap *by_pid;
	uint64_t last_id;
	struct loss_count losses[LOSS_CAUSE_COUNT]; /* that are not reported yet */
};

/* For a sample with SAMPLE_ALLOCATION. Returns nullptr if it counts as lost. */
struct tracked_block *heap_tracker_add_block(struct heap_tracker *tracker,
					     const struct sample_record *record, size_t size);
/* Sets the type and block of `sample`. */
void tracked_block_describe(const struct tracked_block *block, struct sample *sample);
/* Call it once the sample of `block` is queued. It may free `block`. */
void heap_tracker_complete_block(struct heap_tracker *tracker, struct tracked_block *block);
/* For every record that is not a sample. */
void heap_tracker_apply(struct heap_tracker *tracker, const struct record_header *record);
void heap_tracker_report_losses(struct heap_tracker *tracker, uint64_t time_ns);
void heap_tracker_deinit(struct heap_tracker *tracker);
