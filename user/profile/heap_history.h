/*
 * Replays the blocks of one session in time order, to find those in use at the end and at the peak.
 * It keeps the blocks in use, those of the peak, those held at exit, and the last seconds' changes.
 */
#pragma once

#include "profile/heap_measures.h"

struct history_block;
struct history_step;

typedef VECTOR(struct sample) block_list;

/* Zero-initialize, then set `start_ns`. */
struct heap_history {
	uint64_t start_ns;
	struct history_block *by_id;	   /* in order of arrival, until the last change arrives */
	VECTOR(struct history_step) steps; /* that are not applied yet */
	size_t retained_step_count;	   /* after the last replay */
	uint64_t step_count;
	uint64_t latest_ns;

	uint64_t total_weight;
	uint64_t peak_weight;
	uint64_t peak_ns;
	uint64_t peak_number;	       /* counts the times that peak_weight rose */
	block_list changed_since_peak; /* as they were at the peak */
	block_list exited;
	uint64_t untracked_weight;

	unsigned bin_shift; /* a bin is 1 << bin_shift ns */
	size_t bin_count;
	uint64_t sizes[HEAP_SIZE_BIN_COUNT];
};

/* Returns false, and ignores `block`, if its id is in use. */
bool heap_history_add_block(struct heap_history *history, const struct sample *block,
			    uint64_t time_ns);
/* Ignores a change of an unknown block. */
void heap_history_add_change(struct heap_history *history, const struct heap_change *change);
/* Frees every block. Call it before a file that lists the blocks in use again. */
void heap_history_free_all(struct heap_history *history, uint64_t time_ns);
/* Applies all changes, and appends the blocks in use now and at the peak to the lists. */
void heap_history_finish(struct heap_history *history, uint64_t end_ns, block_list *in_use,
			 block_list *at_peak);
void heap_history_deinit(struct heap_history *history);
