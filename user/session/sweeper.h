/* Makes BPF report the waits in progress. A sweep can block, so it runs on an I/O worker. */
#pragma once

#include "process/io_worker_pool.h"
#include "source/bpf/programs.h"

/* Zero-initialize, then set the first three fields. For the drain thread. */
struct sweeper {
	struct programs *programs;
	struct io_worker_pool *io_worker_pool;
	uint64_t swept_until_ns; /* all waits have been reported up to this time */
	bool is_running;
	bool is_incomplete; /* the ring became full: drain it, then restart the sweep */

	struct job job;
	uint64_t age_ns;
	uint64_t started_ns;
	bool has_succeeded;
};

/* Starts a sweep that skips waits shorter than `age_ns`. Does nothing if one is running. */
void sweeper_start(struct sweeper *sweeper, uint64_t age_ns);
