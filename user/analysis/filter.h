/* A sink that forwards only the samples that match the rules. time_window.h filters by time. */
#pragma once

#include "analysis/focus.h"
#include "profile/sample_aggregator.h"
#include "profile/sink.h"

/* A sample must match an item of each non-empty list, and no item of `ignore`. */
struct filter_rules {
	VECTOR(uint32_t) pids;
	string_list threads; /* ids, names or patterns */
	string_list activities;
	string_list focus;
	string_list ignore;
	unsigned phases;	  /* bit mask of enum phase */
	unsigned wait_kinds;	  /* bit mask of enum wait_kind */
	const char *measure_name; /* nullptr includes every sample type */
};

struct filter_counts {
	uint64_t offered;
	uint64_t passed;
	uint64_t unattributed_losses; /* lost samples that the rules cannot be evaluated on */
};

void filter_rules_deinit(struct filter_rules *rules);

/*
 * Creates a filter that sends to `next`. If `rules` has focus or ignore names, all events are
 * deferred until EVENT_FINISH, because inlined functions arrive after their samples. All pointers
 * are borrowed.
 */
struct sink *filter_create(const struct filter_rules *rules, struct profile *profile,
			   struct sink *next, struct filter_counts *counts);
