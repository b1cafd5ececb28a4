#include "process/io_worker_pool.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/scope.h"
#include "base/vector.h"

enum { MAX_THREADS = 64, STALL_TIMEOUT_MS = 200, IDLE_TIMEOUT_MS = 2 * STALL_TIMEOUT_MS };

struct io_worker_pool {
	pthread_mutex_t lock;
	pthread_cond_t work_arrived;
	struct job *normal_queue;
	struct job *urgent_queue; /* has priority over normal_queue */
	struct job *finished;
	size_t running_count;
	size_t running_urgent_count; /* included in running_count */
	size_t idle_thread_count;
	uint64_t last_start_ns;
	bool stopping;
	bool has_signalled;
	int finished_fd;
	VECTOR(pthread_t) threads;
};

static bool has_work(const struct io_worker_pool *pool)
{
	return pool->normal_queue || pool->urgent_queue;
}

/* Drops the lock while the job runs. */
static void run_next_job(struct io_worker_pool *pool)
{
	bool is_urgent = pool->urgent_queue;
	struct job **list = is_urgent ? &pool->urgent_queue : &pool->normal_queue;
	struct job *job = *list;
	bool has_callback = job->done;

	DL_DELETE(*list, job);
	pool->running_count++;
	pool->running_urgent_count += is_urgent;
	pool->last_start_ns = clock_get_time_ns();
	pthread_mutex_unlock(&pool->lock);
	job->run(job);
	pthread_mutex_lock(&pool->lock);
	pool->running_count--;
	pool->running_urgent_count -= is_urgent;
	if (has_callback)
		DL_APPEND(pool->finished, job);
	if (!pool->has_signalled)
		eventfd_write(pool->finished_fd, 1);
	pool->has_signalled = true;
}

static void *run_worker(void *argument)
{
	struct io_worker_pool *pool = argument;

	pthread_setname_np(pthread_self(), "unspool-load");
	pthread_mutex_lock(&pool->lock);
	while (!pool->stopping) {
		if (has_work(pool)) {
			run_next_job(pool);
			continue;
		}
		pool->idle_thread_count++;
		pthread_cond_wait(&pool->work_arrived, &pool->lock);
		pool->idle_thread_count--;
	}
	pthread_mutex_unlock(&pool->lock);
	return nullptr;
}

static int add_thread(struct io_worker_pool *pool)
{
	pthread_t thread;
	int code = pthread_create(&thread, nullptr, run_worker, pool);

	pool->last_start_ns = clock_get_time_ns();
	if (!code)
		vector_push(&pool->threads, thread);
	return code;
}

struct error *io_worker_pool_create(struct io_worker_pool **out)
{
	struct io_worker_pool *pool = NEW(struct io_worker_pool);

	pthread_mutex_init(&pool->lock, nullptr);
	pthread_cond_init(&pool->work_arrived, nullptr);
	pool->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (pool->finished_fd < 0 || (errno = add_thread(pool))) {
		struct error *err = error_from_errno("cannot start an I/O worker thread");

		io_worker_pool_destroy(pool);
		return err;
	}
	*out = pool;
	return nullptr;
}

void io_worker_pool_destroy(struct io_worker_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->stopping = true;
	pthread_cond_broadcast(&pool->work_arrived);
	pthread_mutex_unlock(&pool->lock);
	vector_for_each(thread, &pool->threads)
		pthread_join(*thread, nullptr);
	fd_release(&pool->finished_fd);
	free(pool->threads.items);
	free(pool);
}

void io_worker_pool_submit(struct io_worker_pool *pool, struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	if (job->is_urgent)
		DL_APPEND(pool->urgent_queue, job);
	else
		DL_APPEND(pool->normal_queue, job);
	pthread_mutex_unlock(&pool->lock);
}

struct close_job {
	struct job job;
	int fd;
};

static void run_close_job(struct job *job)
{
	scoped(memory) struct close_job *closing = container_of(job, struct close_job, job);

	close(closing->fd);
}

void io_worker_pool_close_fd(struct io_worker_pool *pool, int fd)
{
	struct close_job closing = {{.run = run_close_job}, fd};

	if (fd >= 0)
		io_worker_pool_submit(pool, alloc_copy(&closing, sizeof(closing)));
}

void io_worker_pool_start(struct io_worker_pool *pool)
{
	pthread_mutex_lock(&pool->lock);

	bool is_stalled = clock_get_time_ns() - pool->last_start_ns > STALL_TIMEOUT_MS * NS_PER_MS;
	bool needs_thread = (pool->urgent_queue && !pool->running_urgent_count) ||
			    (has_work(pool) && (!pool->running_count || is_stalled));
	bool has_idle_thread = pool->idle_thread_count;

	if (needs_thread && pool->running_count == pool->threads.count &&
	    pool->running_count < MAX_THREADS)
		add_thread(pool);
	pthread_mutex_unlock(&pool->lock);
	if (needs_thread && has_idle_thread)
		pthread_cond_signal(&pool->work_arrived);
}

bool io_worker_pool_collect(struct io_worker_pool *pool)
{
	struct job *job;
	struct job *next;
	eventfd_t signals;

	pthread_mutex_lock(&pool->lock);

	struct job *finished = TAKE(pool->finished);

	if (pool->has_signalled)
		eventfd_read(pool->finished_fd, &signals);
	pool->has_signalled = false;
	pthread_mutex_unlock(&pool->lock);
	DL_FOREACH_SAFE(finished, job, next)
		job->done(job);
	return finished;
}

int io_worker_pool_get_fd(const struct io_worker_pool *pool)
{
	return pool->finished_fd;
}

bool io_worker_pool_is_idle(struct io_worker_pool *pool)
{
	pthread_mutex_lock(&pool->lock);

	bool is_idle = !has_work(pool) && !pool->running_count && !pool->finished;

	pthread_mutex_unlock(&pool->lock);
	return is_idle;
}

bool io_worker_pool_wait_until_idle(struct io_worker_pool *pool)
{
	struct pollfd finished = {.fd = pool->finished_fd, .events = POLLIN};

	do {
		io_worker_pool_collect(pool);
		io_worker_pool_start(pool);
		if (io_worker_pool_is_idle(pool))
			return true;
	} while (poll(&finished, 1, IDLE_TIMEOUT_MS) > 0);
	return false;
}
