/* A sink that aggregates each recording separately, for recordings that repeat one job. */
#pragma once

#include "profile/sample_aggregator.h"
#include "profile/sink.h"

/* Initialize with run_list_make(). Must not be moved once it has received an event. */
struct run_list {
	struct sink sink;
	struct profile *profile;
	bool has_repeats; /* otherwise recordings are only counted */
	size_t recording_count;
	VECTOR(struct sample_aggregator) runs;
};

struct run_list run_list_make(struct profile *profile, bool has_repeats);
void run_list_release(struct run_list *list);
