/*
 * A ranking of an event stream in bounded memory. A sample costs two additions. Stacks are resolved
 * to functions only on update, or before the profile's tables are cleared.
 */
#pragma once

#include "analysis/ranking.h"
#include "profile/measure.h"

/* A thread's activity since the last streaming_ranking_update(). */
struct thread_activity {
	double weight;
	stack_id only_wait; /* the stack of all its weight, until is_active is set */
	bool is_active;
};

struct streaming_ranking {
	struct profile *profile;
	struct recording *recording; /* nullptr before EVENT_BEGIN */
	struct measure measure;
	struct weights pending;
	VECTOR(struct thread_activity) threads; /* by id */
	size_t idle_threads;			/* excluded by the last update */
	struct functions functions;
	struct ranking ranking;
	uint64_t samples; /* including lost samples */
	uint64_t lost;
	uint64_t truncated;
};

/* `stream` holds pointers to itself, so it must not be moved after this call. */
void streaming_ranking_init(struct streaming_ranking *stream, struct profile *profile);
void streaming_ranking_deinit(struct streaming_ranking *stream);
void streaming_ranking_accept(struct streaming_ranking *stream, const struct event *event);
/*
 * Completes stream->pending. Threads that were blocked in a single stack since the last update are
 * excluded, unless all threads were.
 */
void streaming_ranking_select_threads(struct streaming_ranking *stream);
/*
 * Completes the pending weights, and adds them to stream->ranking. Returns true if that was pruned,
 * which renumbers the functions.
 */
bool streaming_ranking_update(struct streaming_ranking *stream);
