#include "profile/heap_history.h"

#include "base/clock.h"
#include "base/hash.h"

/* A sample is late by at most the time for which it can be deferred, which is far less. */
constexpr uint64_t MAX_LATENESS_NS = 10 * NS_PER_SECOND;
constexpr size_t MIN_REPLAY_STEP_COUNT = 1 << 16;

struct history_block {
	struct sample sample;
	uint64_t last_step_ns;
	uint64_t peak_number; /* at its last applied step; it is part of any later peak */
	UT_hash_handle hh;
};

struct history_step {
	uint64_t time_ns;
	uint64_t number;
	struct history_block *block; /* a step that ends the block owns it */
	uint64_t remaining_size;
	enum heap_action action;
	bool is_allocation;
};

/* Within a microsecond, the precision of samples, realloc()'s free precedes its allocation. */
static int compare_steps(const void *left_item, const void *right_item)
{
	const struct history_step *left = left_item, *right = right_item;

	return COMPARE(left->time_ns / NS_PER_US, right->time_ns / NS_PER_US) ?:
		       COMPARE(left->is_allocation, right->is_allocation)     ?:
		       COMPARE(left->number, right->number);
}

/* Adds bins of the current size up to `time_ns`. Returns the last one. */
static uint64_t *extend_bins(struct heap_history *history, uint64_t time_ns)
{
	uint64_t offset_ns = time_ns - MIN(time_ns, history->start_ns);

	for (; offset_ns >> history->bin_shift >= HEAP_SIZE_BIN_COUNT; history->bin_shift++) {
		for (size_t i = 0; i < history->bin_count; i++)
			history->sizes[i / 2] =
				MAX(history->sizes[i], i % 2 ? history->sizes[i / 2] : 0);
		history->bin_count = howmany(history->bin_count, 2);
	}
	while (history->bin_count <= offset_ns >> history->bin_shift)
		history->sizes[history->bin_count++] = history->total_weight;
	return &history->sizes[history->bin_count - 1];
}

static void apply_allocation(struct heap_history *history, const struct history_step *step)
{
	uint64_t *size = extend_bins(history, step->time_ns);

	step->block->peak_number = history->peak_number;
	history->total_weight += step->block->sample.weight;
	*size = MAX(*size, history->total_weight);
	if (history->total_weight <= history->peak_weight)
		return;
	history->peak_weight = history->total_weight;
	history->peak_ns = step->time_ns;
	history->peak_number++;
	history->changed_since_peak.count = 0;
}

static void apply_change(struct heap_history *history, const struct history_step *step)
{
	struct history_block *block = step->block;

	extend_bins(history, step->time_ns);
	if (block->peak_number < history->peak_number)
		vector_push(&history->changed_since_peak, block->sample);
	block->peak_number = history->peak_number;
	history->total_weight -= block->sample.weight;
	if (step->action == HEAP_SHRINK) {
		heap_block_shrink(&block->sample, step->remaining_size);
		history->total_weight += block->sample.weight;
		return;
	}
	if (step->action == HEAP_EXIT)
		vector_push(&history->exited, block->sample);
	else if (step->action == HEAP_UNTRACK)
		history->untracked_weight += block->sample.weight;
	free(block);
}

static void replay_steps(struct heap_history *history, uint64_t until_ns)
{
	struct history_step *steps = history->steps.items;
	size_t count = 0;

	vector_sort(&history->steps, compare_steps);
	for (; count < history->steps.count && steps[count].time_ns <= until_ns; count++)
		(steps[count].is_allocation ? apply_allocation : apply_change)(history,
									       &steps[count]);
	history->retained_step_count = history->steps.count -= count;
	if (count)
		memmove(steps, steps + count, history->steps.count * sizeof(*steps));
}

static void add_step(struct heap_history *history, struct history_step step)
{
	step.number = history->step_count++;
	history->latest_ns = MAX(history->latest_ns, step.time_ns);
	vector_push(&history->steps, step);
	if (history->steps.count >= MAX(2 * history->retained_step_count, MIN_REPLAY_STEP_COUNT))
		replay_steps(history,
			     history->latest_ns - MIN(history->latest_ns, MAX_LATENESS_NS));
}

static struct history_block *find_block(const struct heap_history *history, uint64_t id)
{
	struct history_block *block;

	HASH_FIND(hh, history->by_id, &id, sizeof(id), block);
	return block;
}

bool heap_history_add_block(struct heap_history *history, const struct sample *sample,
			    uint64_t time_ns)
{
	if (find_block(history, sample->block.id))
		return false;

	struct history_block *block = NEW(struct history_block);

	block->sample = *sample;
	block->last_step_ns = time_ns + NS_PER_US; /* so that its changes are sorted after it */
	HASH_ADD(hh, history->by_id, sample.block.id, sizeof(sample->block.id), block);
	add_step(history,
		 (struct history_step){.time_ns = time_ns, .block = block, .is_allocation = true});
	return true;
}

void heap_history_add_change(struct heap_history *history, const struct heap_change *change)
{
	struct history_block *block = find_block(history, change->block_id);

	if (!block)
		return;
	if (change->action != HEAP_SHRINK)
		HASH_DEL(history->by_id, block);
	block->last_step_ns = MAX(block->last_step_ns, change->time_ns);
	add_step(history, (struct history_step){.time_ns = block->last_step_ns,
						.block = block,
						.remaining_size = change->remaining_size,
						.action = change->action});
}

void heap_history_free_all(struct heap_history *history, uint64_t time_ns)
{
	while (history->by_id)
		heap_history_add_change(
			history, &(struct heap_change){.time_ns = time_ns,
						       .block_id = history->by_id->sample.block.id,
						       .action = HEAP_FREE});
	replay_steps(history, UINT64_MAX);
}

void heap_history_finish(struct heap_history *history, uint64_t end_ns, block_list *in_use,
			 block_list *at_peak)
{
	replay_steps(history, UINT64_MAX);
	extend_bins(history, end_ns);
	vector_for_each(sample, &history->changed_since_peak)
		vector_push(at_peak, *sample);
	for (const struct history_block *block = history->by_id; block; block = block->hh.next) {
		vector_push(in_use, block->sample);
		if (block->peak_number < history->peak_number)
			vector_push(at_peak, block->sample);
	}
}

void heap_history_deinit(struct heap_history *history)
{
	heap_history_free_all(history, 0);
	vector_deinit(&history->steps);
	vector_deinit(&history->changed_since_peak);
	vector_deinit(&history->exited);
}
