/*
 * Aggregates samples by thread, stack and time bin. The bin width is a power of two of
 * milliseconds, and doubles whenever there would be too many bins or cells.
 */
#pragma once

#include "profile/sample_aggregator.h"

struct cell_key {
	thread_id thread;
	stack_id stack;
	uint16_t wait; /* enum wait_kind */
	uint16_t type;
	int32_t bin; /* 0 starts with the first input; an earlier input's are negative */
};

struct cell {
	struct cell_key key;
	uint64_t count;
	uint64_t weight;
};

/* A zeroed timeline is empty. */
struct timeline {
	VECTOR(struct cell) cells; /* out-of-order events can duplicate a key */
	unsigned shift;		   /* a bin is 1 << shift ms */
	size_t samples;
	int64_t first_ms;
	int64_t last_ms;

	/* Only cells added since `newest_bin` began are indexed, so the index fits the cache. */
	int32_t newest_bin;
	hash_index recent_cells; /* the id is a cell's index + 1 */

	bool has_origin;
	uint64_t origin_realtime_ns;
	uint64_t input_start_ns;
	int64_t input_start_ms;
};

void timeline_begin_input(struct timeline *timeline, const struct recording *input);
void timeline_end_input(struct timeline *timeline, uint64_t end_ns);
/* An interval is spread over the bins that it spans, and counted in the first. */
void timeline_add_sample(struct timeline *timeline, const struct sample *sample, uint64_t count,
			 bool is_interval);
/* Adds all aggregated rows to `bin`, for a timeline whose bins do not represent time. */
void timeline_add_aggregated_rows(struct timeline *timeline,
				  const struct sample_aggregator *sample_aggregator, int32_t bin);
void timeline_release(struct timeline *timeline);
