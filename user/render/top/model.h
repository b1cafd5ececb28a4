/*
 * What `top` shows: weights by function, call and thread, which decay at each update. It holds its
 * own copies of names, so it can be drawn while the profile's tables change.
 */
#pragma once

#include "analysis/streaming_ranking.h"

/* Hashed as bytes. */
struct top_call {
	function_id caller;
	function_id callee;
};

struct top_thread {
	char *name;
	char *process_name;
	uint32_t pid;
	uint32_t tid;
	double weight;
};

/* Initialize with top_model_init(). Must not be moved. */
struct top_model {
	struct streaming_ranking stream;
	struct sums calls;		   /* by struct top_call */
	VECTOR(struct top_thread) threads; /* heaviest first */
	double thread_total;
	double elapsed_ns; /* decays like the weights, so that their ratio is a rate */
	uint64_t sample_count, lost_count, truncated_count;

	/* Since the last update. Only the thread that sends the events uses these. */
	VECTOR(double) pending_of_thread;
	uint64_t updated_ns;
};

void top_model_init(struct top_model *model, struct profile *profile);
void top_model_deinit(struct top_model *model);
/* Changes nothing that is drawn, except at EVENT_BEGIN. With a `tid`, only it counts for functions.
 */
void top_model_accept(struct top_model *model, const struct event *event, uint32_t tid);
/* Adds the pending samples. With `is_new_frame`, earlier weights decay first. */
void top_model_update(struct top_model *model, bool is_new_frame);
/* Drops the pending samples. */
void top_model_discard_pending(struct top_model *model);
/* Sets the weights of all functions and calls to 0. */
void top_model_reset_functions(struct top_model *model);
