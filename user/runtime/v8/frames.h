/* Replaces the physical frames of V8's code with JavaScript functions, on the drain thread. */
#pragma once

#include "runtime/v8/cache.h"

/* The same for all samples of a process. */
struct v8_frame_context {
	const struct v8_layout *layout;
	struct v8_cache *cache;
	const struct code_owner *binary_owner; /* of the builtins */
	struct code_owner *label_owner;	       /* also of generated code, until it is replaced */
};

struct v8_frames_result {
	bool is_pending;
	bool has_unknown_function;
	/* In both cases, a function may include the callees that were inlined in it. */
	bool has_unreadable_code;
	bool has_code_without_positions;
};

struct v8_frames_result v8_frames_expand(const struct v8_frame_context *context,
					 const struct runtime_sample *sample,
					 struct stack_expansion *expansion);
