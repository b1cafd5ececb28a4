/* A sink that removes frames from each stack, for --frames. Every sample keeps its weight. */
#pragma once

#include "analysis/code_role.h"
#include "profile/sink.h"

enum frame_set : uint8_t {
	FRAMES_ALL,
	FRAMES_USER,	 /* without the kernel's */
	FRAMES_LANGUAGE, /* also without runtime internals, in stacks that have a language frame */
	FRAME_SET_COUNT,
};

/* Zero-initialize, then set `profile` and `set`. */
struct stack_filter {
	struct profile *profile;
	enum frame_set set;
	VECTOR(enum code_role) roles;	  /* by frame id */
	VECTOR(stack_id) filtered_stacks; /* by stack id; 0 until it is needed */
	VECTOR(frame_id) kept_frames;
};

/* Returns stack `id` without the frames that filter->set omits. */
stack_id stack_filter_apply(struct stack_filter *filter, stack_id id);
void stack_filter_apply_to_sample(struct stack_filter *filter, struct sample *sample);
/* Frees the caches. The filter remains usable. */
void stack_filter_deinit(struct stack_filter *filter);

/* Creates a filter that sends to `next`. Both pointers are borrowed. */
struct sink *frame_filter_create(enum frame_set set, struct profile *profile, struct sink *next);
