/* Stacks as flame graph paths: sequences of source locations, with inlined calls expanded. */
#pragma once

#include "analysis/functions.h"
#include "base/buffer.h"
#include "format/function_identity.h"
#include "format/stack_tree.h"
#include "profile/event.h"
#include "profile/threads.h"

/* Extends enum frame_kind. The values must match KINDS in data.js. */
enum { LOCATION_PROCESS = FRAME_MARKER + 1, LOCATION_WAIT, LOCATION_KIND_COUNT };

struct flame_location {
	string_id name;
	uint32_t kind;
	string_id qualifier; /* before the remaining fields, since it groups sorted locations */
	uint32_t inlined;
	string_id module; /* the module's path */
	string_id file;
	uint32_t line;
	function_id function; /* 0 without paths.functions */
};

typedef uint32_t location_id;

/* Hashed as bytes. */
struct path {
	string_id process_name;
	stack_id stack;
	uint32_t wait; /* enum wait_kind; a wait's path ends with its kind */
};

/*
 * Zero-initialize, and set `profile`, `with_process` and `with_lines`. Add paths only after all
 * source lines have arrived.
 */
struct paths {
	struct profile *profile;
	bool with_process;	     /* a path starts with its process's name */
	bool with_lines;	     /* if false, each function is one location */
	struct functions *functions; /* optional and borrowed; gets each location's function */

	struct function_identities identities; /* built on first use, without `functions` */
	struct stack_tree tree;		       /* keyed by location_id */
	struct intern_table locations;
	VECTOR(string_id) original_of_name;
	/* Set by paths_finish(): sorted by name, so a function's locations are contiguous. */
	VECTOR(location_id) location_order;
	VECTOR(uint32_t) rank_of_location;
};

static inline struct path path_make(const struct profile *profile, thread_id thread, stack_id stack,
				    enum wait_kind wait)
{
	return (struct path){thread_get_process(profile, thread)->name, stack, wait};
}

/* Adds `path` to paths->tree, whose branches report `id` and `weight`. */
void paths_add(struct paths *paths, struct path path, uint32_t id, uint64_t weight);
/*
 * Starts iteration of paths->tree, with siblings sorted by name. Call once, after the last
 * paths_add().
 */
void paths_finish(struct paths *paths);
void paths_deinit(struct paths *paths);

/* Appends the name of `location` without parameters and template arguments, for narrow boxes. */
void paths_append_short_name(const struct paths *paths, const struct flame_location *location,
			     struct buffer *out);

static inline const struct flame_location *paths_get_location(const struct paths *paths,
							      location_id id)
{
	static const struct flame_location none;

	return id ? intern_get_key(&paths->locations, id) : &none;
}
