/* Groups the entries of a wait log by call site, and optionally by the waker's call site. */
#pragma once

#include "analysis/functions.h"
#include "analysis/wait_log.h"

/* Hashed as bytes. */
struct wait_group_key {
	uint32_t kind; /* enum wait_kind */
	struct site site;
	string_id lock_name; /* 0 for addresses, which would make a group for each object */
	uint32_t waker;	     /* enum waker_kind */
	struct site waker_site;
};

struct group_member {
	const struct log_entry *entry;
	uint64_t weight; /* the part of the entry that counts */
};

struct wait_group {
	struct wait_group_key key;
	double weight;
	VECTOR(struct group_member) members;
};

struct cached_sites {
	struct site by_is_wait[2];
};

/* Zero-initialize, then set the first two members. */
struct wait_groups {
	struct functions *functions;
	bool is_by_waker;
	VECTOR(struct wait_group) list;
	double total;

	struct intern_table keys;
	VECTOR(struct cached_sites) sites_of_stack;
};

/* Borrows `entry`. */
void wait_groups_add(struct wait_groups *groups, const struct log_entry *entry, uint64_t weight);
/* Sorts the list, heaviest first. Nothing can be added afterwards. */
void wait_groups_sort(struct wait_groups *groups);
void wait_groups_release(struct wait_groups *groups);

typedef VECTOR(function_id) call_path;

/*
 * Sets `out` to the call site of `stack` and its callers, innermost first. The frames of the system
 * call path, and those of an interpreter below its innermost function, are omitted.
 */
void call_path_from_stack(struct functions *functions, stack_id stack, bool is_wait,
			  call_path *out);
/* Sets `out` to the innermost calls that the members of `group`, or their wakers, all share. */
void wait_group_find_common_path(struct functions *functions, const struct wait_group *group,
				 bool of_wakers, call_path *out);
