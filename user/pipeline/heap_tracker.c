#include "pipeline/heap_tracker.h"

#include <signal.h>

#include "abi/heap.h"
#include "base/hash.h"

struct tracked_block {
	uint64_t address;
	struct heap_block block;
	uint8_t sample_type;
	bool is_queued;
	bool has_ended; /* it is no longer in its heap */
	VECTOR(struct heap_change) deferred_changes;
	UT_hash_handle hh;
};

struct tracked_heap {
	uint32_t pid;
	uint32_t exec_id;
	struct tracked_block *by_address;
	UT_hash_handle hh;
};

static struct tracked_heap *find_heap(const struct heap_tracker *tracker, uint32_t pid)
{
	struct tracked_heap *heap;

	HASH_FIND(hh, tracker->by_pid, &pid, sizeof(pid), heap);
	return heap;
}

static struct tracked_block *find_block(const struct tracked_heap *heap, uint64_t address)
{
	struct tracked_block *block = nullptr;

	if (heap)
		HASH_FIND(hh, heap->by_address, &address, sizeof(address), block);
	return block;
}

static void queue_change(struct heap_tracker *tracker, struct heap_change change)
{
	if (tracker->queue)
		queue_push_event(tracker->queue,
				 (struct event){.kind = EVENT_HEAP, .heap = change});
}

static void change_block(struct heap_tracker *tracker, struct tracked_heap *heap,
			 struct tracked_block *block, struct heap_change change)
{
	change.block_id = block->block.id;
	if (block->is_queued)
		queue_change(tracker, change);
	else
		vector_push(&block->deferred_changes, change);
	if (change.action == HEAP_SHRINK)
		return;
	HASH_DEL(heap->by_address, block);
	block->has_ended = true;
	if (block->is_queued)
		free(block);
}

void heap_tracker_complete_block(struct heap_tracker *tracker, struct tracked_block *block)
{
	vector_for_each(change, &block->deferred_changes)
		queue_change(tracker, *change);
	vector_deinit(&block->deferred_changes);
	block->is_queued = true;
	if (block->has_ended)
		free(block);
}

/* `heap` may be nullptr. */
static void end_heap(struct heap_tracker *tracker, struct tracked_heap *heap,
		     enum heap_action action, uint64_t time_ns)
{
	if (!heap)
		return;
	while (heap->by_address)
		change_block(tracker, heap, heap->by_address,
			     (struct heap_change){.time_ns = time_ns, .action = action});
	HASH_DEL(tracker->by_pid, heap);
	free(heap);
}

static struct tracked_heap *find_or_add_heap(struct heap_tracker *tracker,
					     const struct sample_record *record)
{
	const struct record_header *header = &record->head.header;
	struct tracked_heap *heap = find_heap(tracker, header->pid);

	if (heap && heap->exec_id == record->exec_id)
		return heap;
	end_heap(tracker, heap, HEAP_FREE, header->time_ns); /* its RECORD_EXEC was lost */
	heap = NEW(struct tracked_heap);
	heap->pid = header->pid;
	heap->exec_id = record->exec_id;
	HASH_ADD(hh, tracker->by_pid, pid, sizeof(heap->pid), heap);
	return heap;
}

struct tracked_block *heap_tracker_add_block(struct heap_tracker *tracker,
					     const struct sample_record *record, size_t size)
{
	const struct heap_allocation *allocation = &record->head.allocation;
	bool has_stack = size >= sizeof(*record);

	if (!has_stack || !queue_ensure_capacity(tracker->queue)) {
		struct loss_count *loss =
			&tracker->losses[has_stack ? LOSS_QUEUE_FULL : LOSS_RING_FULL];

		loss->count++;
		loss->weight += record->head.weight;
		return nullptr;
	}

	struct tracked_heap *heap = find_or_add_heap(tracker, record);
	struct tracked_block *block = find_block(heap, allocation->address);

	/* An address that is allocated again was freed, even if no probe reported that. */
	if (block)
		change_block(tracker, heap, block,
			     (struct heap_change){.time_ns = record->head.header.time_ns,
						  .action = HEAP_FREE});
	block = NEW(struct tracked_block);
	block->address = allocation->address;
	block->block = (struct heap_block){++tracker->last_id, allocation->size};
	block->sample_type = tracker->sample_type;
	HASH_ADD(hh, heap->by_address, address, sizeof(block->address), block);
	return block;
}

void tracked_block_describe(const struct tracked_block *block, struct sample *sample)
{
	sample->type = block->sample_type;
	sample->block = block->block;
}

static void apply_heap_record(struct heap_tracker *tracker, const struct heap_record *record)
{
	if (record->type == HEAP_RECORD_LOST_ALLOCATIONS) {
		tracker->losses[LOSS_RING_FULL].count += record->lost_count;
		tracker->losses[LOSS_RING_FULL].weight += record->lost_weight;
		return;
	}
	if (record->type == HEAP_RECORD_LOST_FREES) {
		while (tracker->by_pid)
			end_heap(tracker, tracker->by_pid, HEAP_UNTRACK, record->first_lost_ns);
		return;
	}

	struct tracked_heap *heap = find_heap(tracker, record->header.pid);
	struct tracked_block *block = find_block(heap, record->address);

	if (block)
		change_block(tracker, heap, block,
			     (struct heap_change){.time_ns = record->header.time_ns,
						  .remaining_size = record->remaining_size,
						  .action = record->type == HEAP_RECORD_SHRINK ?
								    HEAP_SHRINK :
								    HEAP_FREE});
}

/* The exit records of these processes may have been lost. */
static void untrack_missing_processes(struct heap_tracker *tracker, uint64_t time_ns)
{
	for (struct tracked_heap *heap = tracker->by_pid, *next; heap; heap = next) {
		next = heap->hh.next;
		if (kill((pid_t)heap->pid, 0) && errno == ESRCH)
			end_heap(tracker, heap, HEAP_UNTRACK, time_ns);
	}
}

void heap_tracker_apply(struct heap_tracker *tracker, const struct record_header *record)
{
	if (record->kind == RECORD_HEAP)
		apply_heap_record(tracker, (const void *)record);
	else if (record->kind == RECORD_GAP_END)
		untrack_missing_processes(tracker, record->time_ns);
	else if (record->kind == RECORD_EXIT)
		end_heap(tracker, find_heap(tracker, record->pid), HEAP_EXIT, record->time_ns);
	else if (record->kind == RECORD_EXEC || record->kind == RECORD_FORK)
		end_heap(tracker, find_heap(tracker, record->pid), HEAP_FREE, record->time_ns);
}

void heap_tracker_report_losses(struct heap_tracker *tracker, uint64_t time_ns)
{
	for (size_t cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		struct loss loss = {.time_ns = time_ns,
				    .count = tracker->losses[cause].count,
				    .weight = tracker->losses[cause].weight,
				    .cpu = CPU_UNKNOWN,
				    .cause = cause,
				    .type = tracker->sample_type};

		if (loss.count)
			queue_push_event(tracker->queue,
					 (struct event){.kind = EVENT_LOSS, .loss = loss});
		tracker->losses[cause] = (struct loss_count){};
	}
}

void heap_tracker_deinit(struct heap_tracker *tracker)
{
	tracker->queue = nullptr;
	while (tracker->by_pid)
		end_heap(tracker, tracker->by_pid, HEAP_FREE, 0);
}
