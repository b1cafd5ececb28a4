/* The tasks to record: the union of all target options. */
#pragma once

#include <sys/types.h>

#include "base/vector.h"
#include "source/bpf/cgroup.h"

struct target_task {
	pid_t pid;
	pid_t tid;  /* 0 for the whole process, with its descendants */
	int pid_fd; /* of the process */
};

/* Zero-initialized. */
struct targets {
	VECTOR(struct target_task) tasks;
	VECTOR(struct cgroup_id) cgroups;
	bool all;
};

/*
 * `list` has ids separated by commas or white space. targets_add_processes() resolves a thread id
 * to its process.
 */
[[nodiscard]] struct error *targets_add_processes(struct targets *targets, const char *list);
[[nodiscard]] struct error *targets_add_threads(struct targets *targets, const char *list);
[[nodiscard]] struct error *targets_add_cgroup(struct targets *targets, const char *path);
void targets_deinit(struct targets *targets);

bool targets_are_empty(const struct targets *targets);
/* Whether every task has exited. Always false with a cgroup target or `all`. */
bool targets_have_ended(const struct targets *targets);
