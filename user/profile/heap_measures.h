/*
 * A stage that turns blocks and their changes into plain samples of the five heap types. It follows
 * the filters, so the measures describe the selected blocks. Other events pass unchanged.
 */
#pragma once

#include "profile/sink.h"

constexpr size_t HEAP_SIZE_BIN_COUNT = 64;

/* What the samples do not show. Zero-initialize; it is complete at EVENT_FINISH. */
struct heap_statistics {
	size_t session_count;
	bool is_attached;
	double variances[HEAP_TYPE_COUNT];	 /* of the totals, from sampling */
	uint64_t lost_weight;			 /* of allocations that have no block */
	uint64_t untracked_weight;		 /* of blocks whose frees may have been lost */
	uint64_t exited_weight;			 /* that processes held when they exited */
	bool includes_exited;			 /* in the in-use measures */
	struct intern_table unobserved_programs; /* names of those with other samples only */
	/* Of the last session, from the start of its first input: */
	uint64_t peak_weight;
	uint64_t peak_offset_ns;
	uint64_t bin_width_ns;
	size_t bin_count;
	uint64_t sizes[HEAP_SIZE_BIN_COUNT]; /* the largest total in each bin */
};

struct heap_measures_options {
	struct profile *profile;
	struct sink *next;
	bool owns_next;
	/* By default, if no block remains at the end, in-use is what processes held at their exit.
	 */
	bool excludes_exited;
	struct heap_statistics *statistics; /* may be nullptr */
};

/* The sink does not stream. It delays each EVENT_END until the following event. */
struct sink *heap_measures_create(const struct heap_measures_options *options);
void heap_statistics_deinit(struct heap_statistics *statistics);
