#include "process/remote_memory.h"

#include <errno.h>
#include <stdckdint.h>
#include <utlist.h>

#include "base/clock.h"

/* After this many bytes, a job's remaining tasks wait for the next job. */
constexpr size_t MAX_JOB_READ_SIZE = 4 << 20;

struct remote_job {
	struct job job;
	struct remote_memory *memory; /* nullptr once cancelled */
	struct remote_reader reader;
	struct remote_task *tasks;
	size_t finished_count;
};

struct remote_page {
	uint64_t address;
	uint64_t read_time_ns; /* 0 until the first read */
	uint8_t *bytes;	       /* nullptr if the last read failed */
	bool is_requested;
	UT_hash_handle hh;
};

struct page_task {
	struct remote_task task;
	struct remote_page *page; /* not for the worker */
	uint64_t address;
	uint64_t read_time_ns;
	uint8_t *bytes;
};

bool remote_reader_read(struct remote_reader *reader, uint64_t address, size_t size, void *out)
{
	const struct process_access *access = reader->access;

	if (!access || !access->read_memory)
		return false;
	reader->bytes_read += size;
	errno = 0;
	return access->read_memory(reader->pid, address, out, size) ||
	       (errno == ESRCH && access->read_memory(reader->tid, address, out, size));
}

static void cancel_tasks(struct remote_task *tasks)
{
	struct remote_task *task, *next;

	DL_FOREACH_SAFE(tasks, task, next)
		task->complete(task, true);
}

static void run_job(struct job *base)
{
	struct remote_job *job = container_of(base, struct remote_job, job);

	for (struct remote_task *task = job->tasks;
	     task && job->reader.bytes_read <= MAX_JOB_READ_SIZE; task = task->next) {
		task->run(task, &job->reader);
		job->finished_count++;
	}
}

static void complete_job(struct job *base)
{
	scoped(memory) struct remote_job *job = container_of(base, struct remote_job, job);
	struct remote_memory *memory = job->memory;

	if (!memory) {
		cancel_tasks(job->tasks);
		return;
	}
	for (; job->finished_count; job->finished_count--) {
		struct remote_task *task = job->tasks;

		DL_DELETE(job->tasks, task);
		task->complete(task, false);
	}
	DL_CONCAT(job->tasks, memory->queued_tasks);
	memory->queued_tasks = job->tasks;
	memory->running_job = nullptr;
	remote_memory_flush(memory);
}

void remote_memory_submit(struct remote_memory *memory, struct remote_task *task)
{
	DL_APPEND(memory->queued_tasks, task);
}

void remote_memory_flush(struct remote_memory *memory)
{
	const struct live_process *process = memory->process;

	if (!memory->queued_tasks || memory->running_job)
		return;

	/* After exit or exec, the pid may refer to another program. */
	bool is_running = !process->exited_ns && !process->replaced_ns;
	struct remote_job *job = memory->running_job = NEW(struct remote_job);

	*job = (struct remote_job){
		.job = {.run = run_job, .done = complete_job},
		.memory = memory,
		.reader = {.access = is_running ? memory->access : nullptr,
			   .pid = process->pid,
			   .tid = process->tid},
		.tasks = TAKE(memory->queued_tasks),
	};
	io_worker_pool_submit(memory->io_worker_pool, &job->job);
}

static void evict_oldest_page(struct remote_memory *memory)
{
	struct remote_page *page = memory->pages;

	HASH_DEL(memory->pages, page);
	free(page->bytes);
	free(page);
}

void remote_memory_deinit(struct remote_memory *memory)
{
	cancel_tasks(TAKE(memory->queued_tasks));
	if (memory->running_job)
		TAKE(memory->running_job)->memory = nullptr;
	while (memory->pages)
		evict_oldest_page(memory);
}

static void run_page_task(struct remote_task *base, struct remote_reader *reader)
{
	struct page_task *task = container_of(base, struct page_task, task);
	scoped(memory) uint8_t *bytes = alloc_resize(nullptr, REMOTE_PAGE_SIZE, 1);

	task->read_time_ns = clock_get_time_ns();
	if (remote_reader_read(reader, task->address, REMOTE_PAGE_SIZE, bytes))
		task->bytes = TAKE(bytes);
}

static void complete_page_task(struct remote_task *base, bool is_cancelled)
{
	struct page_task *task = container_of(base, struct page_task, task);

	if (!is_cancelled) {
		free(task->page->bytes);
		task->page->bytes = TAKE(task->bytes);
		task->page->read_time_ns = task->read_time_ns;
		task->page->is_requested = false;
	}
	free(task->bytes);
	free(task);
}

/* `page` is the outdated entry for `address`, or nullptr. */
static void request_page(struct remote_memory *memory, struct remote_page *page, uint64_t address)
{
	if (page) {
		HASH_DEL(memory->pages, page);
	} else {
		if (HASH_COUNT(memory->pages) == MAX_REMOTE_PAGE_COUNT) {
			/* A job is outstanding, and the sample is retried when it completes. */
			if (memory->pages->is_requested)
				return;
			evict_oldest_page(memory);
		}
		page = NEW(struct remote_page);
		page->address = address;
	}
	HASH_ADD(hh, memory->pages, address, sizeof(page->address), page);
	page->is_requested = true;

	struct page_task *task = NEW(struct page_task);

	*task = (struct page_task){.task = {.run = run_page_task, .complete = complete_page_task},
				   .page = page,
				   .address = address};
	remote_memory_submit(memory, &task->task);
}

/* Returns nullptr while the page is pending. */
static const struct remote_page *find_or_request_page(struct remote_memory *memory,
						      uint64_t address, uint64_t min_time_ns)
{
	struct remote_page *page;

	HASH_FIND(hh, memory->pages, &address, sizeof(address), page);
	if (page && page->read_time_ns && page->read_time_ns >= min_time_ns)
		return page;
	if (!page || !page->is_requested)
		request_page(memory, page, address);
	return nullptr;
}

enum read_status remote_memory_read(struct remote_memory *memory, uint64_t address, size_t size,
				    uint64_t min_time_ns, void *out)
{
	enum read_status status = READ_OK;
	uint64_t end;

	if (size > MAX_REMOTE_READ_SIZE || ckd_add(&end, address, size) ||
	    !memory->access->read_memory)
		return READ_FAILED;
	for (uint64_t position = address; position < end;) {
		size_t offset = position % REMOTE_PAGE_SIZE;
		size_t chunk_size = MIN(end - position, REMOTE_PAGE_SIZE - offset);
		const struct remote_page *page =
			find_or_request_page(memory, position - offset, min_time_ns);

		if (!page)
			status = READ_PENDING; /* the other pages go in the same job */
		else if (!page->bytes)
			return READ_FAILED;
		else
			memcpy((uint8_t *)out + (position - address), page->bytes + offset,
			       chunk_size);
		position += chunk_size;
	}
	return status;
}
