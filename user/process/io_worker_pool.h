/*
 * Runs all I/O on the target's files and on /proc, so that the drain thread never blocks. The pool
 * starts with one thread, and adds a thread for urgent jobs or when all threads are stalled, as on
 * an unresponsive file system.
 */
#pragma once

#include "base/error.h"

/* Embed this struct, and use container_of. */
struct job {
	void (*run)(struct job *job); /* on an I/O worker */
	/* On the drain thread, in io_worker_pool_collect(). If nullptr, run() may free the job. */
	void (*done)(struct job *job);
	bool is_urgent; /* a short job whose target may disappear soon */
	struct job *prev, *next;
};

struct io_worker_pool;

[[nodiscard]] struct error *io_worker_pool_create(struct io_worker_pool **out);
/* Requires a successful io_worker_pool_wait_until_idle(). */
void io_worker_pool_destroy(struct io_worker_pool *pool);

/* Callable from any thread. To save wake-ups, `job` may wait for io_worker_pool_start(). */
void io_worker_pool_submit(struct io_worker_pool *pool, struct job *job);
void io_worker_pool_start(struct io_worker_pool *pool);
/* Closes `fd` on a worker, because close() can block on the file system. Ignores -1. */
void io_worker_pool_close_fd(struct io_worker_pool *pool, int fd);
/* Calls done() for each finished job. Returns true if there were any. */
bool io_worker_pool_collect(struct io_worker_pool *pool);
/* Returns a descriptor that is readable when there are jobs to collect. */
int io_worker_pool_get_fd(const struct io_worker_pool *pool);
/* Whether no job is waiting, running or uncollected. */
bool io_worker_pool_is_idle(struct io_worker_pool *pool);
/* Collects until the pool is idle. Returns false if no job finishes within IDLE_TIMEOUT_MS. */
bool io_worker_pool_wait_until_idle(struct io_worker_pool *pool);
