/* Resolves a cgroup's path to its hierarchy and kernel id. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "abi/cgroup.h"
#include "base/error.h"

struct cgroup_id {
	uint32_t hierarchy; /* 0 is cgroup v2 */
	uint64_t id;	    /* at the time of cgroup_find() */
	struct cgroup_path path;
	char directory[PATH_MAX];
};

/*
 * name is a directory under a cgroup mount, a path from a hierarchy's root (v2's first, then each
 * v1's), a line of /proc/PID/cgroup, or the name of a systemd unit.
 */
[[nodiscard]] struct error *cgroup_find(const char *name, struct cgroup_id *out);
/* Returns the id of the cgroup that is now at cgroup->directory, or cgroup->id if there is none. */
uint64_t cgroup_read_current_id(const struct cgroup_id *cgroup);
/* Returns the hierarchy that best identifies the service of a process. */
uint32_t cgroup_find_main_hierarchy(void);
