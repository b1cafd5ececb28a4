/* Weights grouped by task or by annotation, each split between CPU time and the wait kinds. */
#pragma once

#include "analysis/functions.h"
#include "profile/sample_aggregator.h"

enum grouping { BY_PROCESS, BY_PROGRAM, BY_THREAD, BY_CGROUP, BY_PHASE, BY_ACTIVITY };

struct group {
	uint32_t id;
	struct aggregate_key example; /* key of the last row added */
	const char *name;
	double weight; /* in groups.measure */
	double by_wait[WAIT_KIND_COUNT];
	double all; /* sum of by_wait */
	struct site top_wait;
	double top_wait_weight;
	bool is_idle; /* no CPU samples, and blocked at a single call site */
};

struct groups {
	const struct sample_aggregator *sample_aggregator;
	struct measure measure;
	enum grouping grouping;
	struct functions *functions;
	VECTOR(struct group) list; /* heaviest first */
	double total;
	VECTOR(bool) thread_is_idle; /* only BY_THREAD */
};

/*
 * Fills `list`, `total` and `thread_is_idle` from the first four members, which the caller sets.
 * Pointers are borrowed.
 */
void groups_build(struct groups *groups);
void groups_release(struct groups *groups);
