/*
 * Maps frames to functions, including inlined functions. Compiler clones map to their original.
 * Names are copied, so functions outlive the profile's tables.
 */
#pragma once

#include "analysis/code_role.h"
#include "base/buffer.h"
#include "format/function_identity.h"
#include "profile/calls.h"

typedef uint32_t function_id; /* dense, from 1 */

struct function {
	const char *name;
	const char *module; /* file name without the directory; may be "" */
	enum frame_kind kind;
	const char *qualifier; /* distinguishes functions of the same name; may be "" */
};

struct function_list {
	const function_id *ids; /* outermost first */
	size_t count;
};

enum granularity {
	GRANULARITY_FUNCTION,
	GRANULARITY_ACROSS_BUILDS, /* only the qualifier distinguishes functions of one name */
	GRANULARITY_MODULE,	   /* each module is one function with the module's name */
};

/* Zero-initialize, and set `profile` and optionally `granularity`. */
struct functions {
	const struct profile *profile;
	enum granularity granularity;

	struct function_identities identities; /* built on first use, unless the caller did */
	struct intern_table texts;
	struct intern_table keys;
	VECTOR(uint32_t) module_of_function; /* in texts */
	VECTOR(enum code_role) role_of_function;
	VECTOR(uint32_t) list_of_frame; /* an index into lists; 0 until it is needed */
	VECTOR(uint32_t) lists;		/* each is a count, then that many functions */
	struct intern_table calls;
	VECTOR(function_id) function_of_call;
	VECTOR(function_id) path;
	VECTOR(uint32_t) builds_of_text; /* how many modules have this file name */
};

void functions_release(struct functions *functions);
function_id functions_add(struct functions *functions, const struct function *function);
/* Returns function `id`, or a function with empty strings if `id` is 0. */
struct function functions_get(const struct functions *functions, function_id id);
/* Appends "name [qualifier]", or only the name if there is no qualifier. */
void function_append_label(struct function function, struct buffer *out);
/*
 * Compares by name, module and qualifier. Ids do not break ties, because they depend on the order
 * of a trace's tables.
 */
int functions_compare(const struct functions *functions, function_id left, function_id right);
/* Invalidates the per-frame caches. Call when the profile's frames are cleared or gain inlines. */
void functions_invalidate_frames(struct functions *functions);
uint32_t functions_add_frame(struct functions *functions, frame_id frame);

static inline uint32_t functions_get_count(const struct functions *functions)
{
	return intern_get_count(&functions->keys);
}

/* Returns the functions of the calls in `frame`. Valid until a new frame is looked up. */
static inline struct function_list functions_resolve_frame(struct functions *functions,
							   frame_id frame)
{
	uint32_t offset =
		frame < functions->list_of_frame.count ? functions->list_of_frame.items[frame] : 0;

	if (!offset)
		offset = functions_add_frame(functions, frame);
	return (struct function_list){&functions->lists.items[offset + 1],
				      functions->lists.items[offset]};
}

/* Returns the functions of `stack`, outermost first. Valid until the next call. */
struct function_list functions_resolve_stack(struct functions *functions, stack_id stack);

/* The function to which a stack's self weight is attributed, and its caller. */
struct site {
	function_id function;
	function_id caller; /* 0 at a root; never the function itself */
};

/*
 * Returns the call site of `path`: the leaf, unless `is_wait`. Every wait ends in the scheduler, so
 * a wait is attributed to the program's call into the standard library, such as pthread_mutex_lock.
 * Its caller is the innermost interpreted or JIT function, if there is one. Below a language frame,
 * no caller is a runtime internal.
 */
struct site functions_find_site(const struct functions *functions, struct function_list path,
				bool is_wait);
/*
 * Returns the length of the prefix of `path` that ends with the program's own code: the innermost
 * interpreted or JIT function, or else the innermost one outside the kernel and the standard
 * library.
 */
size_t functions_get_application_depth(const struct functions *functions,
				       struct function_list path);
