#include "pipeline/queue.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

enum { BATCH_SIZE = 192 << 10, MAX_QUEUED_SIZE = 16 << 20 };

struct queue {
	struct buffer unpublished; /* owned by the drain thread */
	atomic_size_t published_size;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	pthread_cond_t emptied;
	struct buffer published;
	bool is_closed;
	bool can_block;
};

struct queue *queue_create(bool can_block)
{
	struct queue *queue = NEW(struct queue);

	queue->can_block = can_block;
	pthread_mutex_init(&queue->lock, nullptr);
	pthread_cond_init(&queue->changed, nullptr);
	pthread_cond_init(&queue->emptied, nullptr);
	return queue;
}

void queue_destroy(struct queue *queue)
{
	if (!queue)
		return;
	buffer_release(&queue->unpublished);
	buffer_release(&queue->published);
	free(queue);
}

struct queued *queue_push(struct queue *queue, enum queued_kind kind, size_t extra_size)
{
	size_t size = sizeof(struct queued) + extra_size;
	struct queued *entry = buffer_extend(&queue->unpublished, size);

	entry->kind = kind;
	entry->size = size;
	return entry;
}

static void swap_buffers(struct buffer *left, struct buffer *right)
{
	struct buffer temporary = *left;

	*left = *right;
	*right = temporary;
}

void queue_publish(struct queue *queue, bool urgent)
{
	if (!urgent && queue->unpublished.size < BATCH_SIZE)
		return;
	pthread_mutex_lock(&queue->lock);
	if (queue->published.size)
		buffer_append(&queue->published, queue->unpublished.data, queue->unpublished.size);
	else
		swap_buffers(&queue->published, &queue->unpublished);
	queue->unpublished.size = 0;
	queue->published_size = queue->published.size;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->changed);
}

bool queue_ensure_capacity(struct queue *queue)
{
	if (queue->unpublished.size + queue->published_size <= MAX_QUEUED_SIZE)
		return true;
	if (!queue->can_block)
		return false;
	queue_publish(queue, true);
	pthread_mutex_lock(&queue->lock);
	while (queue->published.size)
		pthread_cond_wait(&queue->emptied, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
	return true;
}

void queue_close(struct queue *queue)
{
	queue_publish(queue, true);
	pthread_mutex_lock(&queue->lock);
	queue->is_closed = true;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->changed);
}

bool queue_take(struct queue *queue, uint64_t timeout_ns, struct buffer *batch)
{
	struct timespec deadline = timespec_from_ns(clock_read(CLOCK_MONOTONIC) + timeout_ns);
	int timed_out = 0;

	pthread_mutex_lock(&queue->lock);
	while (!queue->published.size && !queue->is_closed && !timed_out)
		timed_out = timeout_ns ? pthread_cond_clockwait(&queue->changed, &queue->lock,
								CLOCK_MONOTONIC, &deadline) :
					 pthread_cond_wait(&queue->changed, &queue->lock);
	batch->size = 0;
	swap_buffers(batch, &queue->published);
	queue->published_size = 0;

	bool has_ended = queue->is_closed && !batch->size;

	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->emptied);
	return !has_ended;
}
