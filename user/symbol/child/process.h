/* Starts and stops a child process of the line service, without blocking. */
#pragma once

#include "symbol/child/protocol.h"

/* A zeroed struct is a child that is not running. */
struct child_process {
	pid_t pid; /* 0 if not running */
	int socket;
	int parent_death_pipe;
	uint64_t previous_cpu_ns; /* CPU time of previous children */
	VECTOR(pid_t) unreaped;	  /* killed, but possibly blocked in a file system */
};

[[nodiscard]] struct error *child_process_start(struct child_process *child, bool downloads);
void child_process_stop(struct child_process *child);
/* Stops `child`, and waits up to 100 ms to reap it. */
void child_process_deinit(struct child_process *child);

/* Resets the niceness of `child` to 0, if permitted. */
void child_process_reset_priority(const struct child_process *child);
uint64_t child_process_get_cpu_ns(const struct child_process *child);
