/*
 * Asynchronous access to one process's memory, shared by all runtimes. A read can block on a page
 * fault, so it runs on an I/O worker, and the sample that needs it is deferred. Each process has at
 * most one job there, so that none can delay the others.
 *
 * The process keeps running: what is read is newer than the sample, and is untrusted input.
 * Except for struct remote_reader, everything here belongs to the drain thread.
 */
#pragma once

#include "process/live_process.h"
#include "process/process_access.h"

/* Blocking, uncached reads on an I/O worker. */
struct remote_reader {
	const struct process_access *access; /* nullptr if the address space no longer exists */
	uint32_t pid;
	uint32_t tid; /* used if the main thread has exited */
	size_t bytes_read;
};

/* Returns false unless all `size` bytes were read. */
[[nodiscard]] bool remote_reader_read(struct remote_reader *reader, uint64_t address, size_t size,
				      void *out);

/*
 * A chain of dependent reads, done in one round trip to the worker. For an object that its runtime
 * validates, parses and caches. Embed it, and use container_of.
 */
struct remote_task {
	void (*run)(struct remote_task *task, struct remote_reader *reader); /* on an I/O worker */
	/*
	 * Called once. If `is_cancelled`, the process's runtimes have been detached and run() may
	 * not have been called, so this must only free the task.
	 */
	void (*complete)(struct remote_task *task, bool is_cancelled);
	struct remote_task *prev, *next;
};

/* Set the first three fields, which are borrowed, and zero the others. */
struct remote_memory {
	struct io_worker_pool *io_worker_pool;
	const struct process_access *access;
	const struct live_process *process;

	struct remote_task *queued_tasks;
	struct remote_job *running_job;
	struct remote_page *pages; /* by address, in the order of their last requests */
};

/* Cancels all tasks. */
void remote_memory_deinit(struct remote_memory *memory);
/* Queues `task` until the next remote_memory_flush(). */
void remote_memory_submit(struct remote_memory *memory, struct remote_task *task);
/* Passes the queued tasks to a worker as one job. The pipeline calls it after each sample. */
void remote_memory_flush(struct remote_memory *memory);

enum read_status : uint8_t { READ_OK, READ_PENDING, READ_FAILED };

constexpr size_t REMOTE_PAGE_SIZE = 4096;
constexpr size_t MAX_REMOTE_PAGE_COUNT = 1024; /* for each process */
constexpr size_t MAX_REMOTE_READ_SIZE = 1 << 20;

/*
 * Copies from cached pages that were read at or after `min_time_ns`, and requests the others. Pass
 * the sample's time, or for an immutable object any time at which it existed: an older copy of its
 * page may predate it. After READ_PENDING, defer the sample and repeat the call. `out` is valid
 * only after READ_OK.
 */
[[nodiscard]] enum read_status remote_memory_read(struct remote_memory *memory, uint64_t address,
						  size_t size, uint64_t min_time_ns, void *out);
