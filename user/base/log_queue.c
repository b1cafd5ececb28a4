#include "base/log_queue.h"

#include <poll.h>

#include "base/background_thread.h"
#include "base/buffer.h"
#include "base/clock.h"

static constexpr size_t MAX_QUEUED_SIZE = 256 << 10;
static constexpr uint64_t FLUSH_TIMEOUT_NS = 2 * NS_PER_SECOND;

static struct {
	_Atomic bool is_started;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct buffer lines;
	size_t dropped_count;
	uint64_t write_deadline_ns; /* CLOCK_MONOTONIC; 0 while the writer is idle */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* One write for each line, so that another process's output cannot split a line. */
static void write_lines(const char *text)
{
	while (*text) {
		ssize_t size = write(STDERR_FILENO, text, strcspn(text, "\n") + 1);

		if (size >= 0)
			text += size;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
		else if (errno != EINTR)
			return;
	}
}

static void *run_writer(void *)
{
	pthread_setname_np(pthread_self(), "unspool-log");
	for (;;) {
		pthread_mutex_lock(&queue.lock);
		queue.write_deadline_ns = 0;
		pthread_cond_broadcast(&queue.changed);
		while (!queue.lines.size)
			pthread_cond_wait(&queue.changed, &queue.lock);

		scoped(buffer) struct buffer lines = queue.lines;

		if (queue.dropped_count)
			buffer_printf(&lines,
				      "unspool: stderr was blocked: dropped %zu log lines\n",
				      queue.dropped_count);
		queue.lines = (struct buffer){};
		queue.dropped_count = 0;
		queue.write_deadline_ns = clock_read(CLOCK_MONOTONIC) + FLUSH_TIMEOUT_NS;
		pthread_cond_broadcast(&queue.changed);
		pthread_mutex_unlock(&queue.lock);
		write_lines(buffer_get_string(&lines));
	}
	return nullptr;
}

struct error *log_queue_start(void)
{
	pthread_t thread;

	TRY(background_thread_start(run_writer, nullptr, &thread));
	pthread_detach(thread);
	queue.is_started = true;
	atexit(log_queue_flush);
	return nullptr;
}

bool log_queue_push(const char *message)
{
	if (!queue.is_started)
		return false;
	pthread_mutex_lock(&queue.lock);
	if (queue.lines.size < MAX_QUEUED_SIZE)
		buffer_printf(&queue.lines, "unspool: %s\n", message);
	else
		queue.dropped_count++;
	pthread_cond_broadcast(&queue.changed);
	pthread_mutex_unlock(&queue.lock);
	return true;
}

void log_queue_flush(void)
{
	pthread_mutex_lock(&queue.lock);
	while (queue.lines.size || queue.write_deadline_ns) {
		struct timespec deadline = timespec_from_ns(queue.write_deadline_ns);

		if (!queue.write_deadline_ns)
			pthread_cond_wait(&queue.changed, &queue.lock);
		else if (clock_read(CLOCK_MONOTONIC) < queue.write_deadline_ns)
			pthread_cond_clockwait(&queue.changed, &queue.lock, CLOCK_MONOTONIC,
					       &deadline);
		else
			break;
	}
	pthread_mutex_unlock(&queue.lock);
}
