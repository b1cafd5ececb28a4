#include "source/perf_data/record_queue.h"

constexpr size_t MAX_QUEUED_SIZE = 1 << 30;

void record_queue_deinit(struct record_queue *queue)
{
	vector_for_each(record, &queue->heap)
		free(record->data);
	vector_deinit(&queue->heap);
}

static bool is_earlier(const struct queued_record *left, const struct queued_record *right)
{
	return (COMPARE(left->time_ns, right->time_ns) ?:
			COMPARE(left->sequence_number, right->sequence_number)) < 0;
}

void record_queue_push(struct record_queue *queue, struct queued_record record)
{
	struct queued_record *heap = vector_reserve(&queue->heap, queue->heap.count + 1);
	size_t index = queue->heap.count++;

	record.sequence_number = queue->pushed_count++;
	queue->total_size += sizeof(record) + record.size;
	queue->latest_ns = MAX(queue->latest_ns, record.time_ns);
	for (; index && is_earlier(&record, &heap[(index - 1) / 2]); index = (index - 1) / 2)
		heap[index] = heap[(index - 1) / 2];
	heap[index] = record;
}

void record_queue_end_round(struct record_queue *queue)
{
	queue->complete_ns = queue->previous_round_ns;
	queue->previous_round_ns = queue->latest_ns;
}

void record_queue_close(struct record_queue *queue)
{
	queue->complete_ns = UINT64_MAX;
}

bool record_queue_can_pop(const struct record_queue *queue)
{
	return queue->heap.count &&
	       ((queue->complete_ns && queue->heap.items->time_ns <= queue->complete_ns) ||
		queue->total_size > MAX_QUEUED_SIZE);
}

struct queued_record record_queue_pop(struct record_queue *queue)
{
	struct queued_record *heap = queue->heap.items;
	size_t count = --queue->heap.count, index = 0;
	struct queued_record oldest = heap[0], last = heap[count];

	for (size_t child; (child = 2 * index + 1) < count; index = child) {
		child += child + 1 < count && is_earlier(&heap[child + 1], &heap[child]);
		if (!is_earlier(&heap[child], &last))
			break;
		heap[index] = heap[child];
	}
	heap[index] = last;
	queue->total_size -= sizeof(oldest) + oldest.size;
	return oldest;
}
