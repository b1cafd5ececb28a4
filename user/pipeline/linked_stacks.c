#include "pipeline/linked_stacks.h"

/* Callees of the missing frame, in later samples, lie below it; its callers lie above. */
constexpr uint64_t MARGIN_BELOW = 8 << 10;
constexpr uint64_t MARGIN_ABOVE = 16 << 10;
/* An address within this distance of a range is assumed to be on the same stack. */
constexpr uint64_t MERGE_DISTANCE = 64 << 10;
/* A range is removed after this many samples of its thread have not read from it. */
constexpr uint32_t EXPIRY_SAMPLE_COUNT = 4096;

struct linked_thread {
	struct linked_stacks stacks;
	uint32_t tid;
	uint32_t idle_sample_counts[MAX_LINKED_STACKS];
};

void linked_stack_table_deinit(struct linked_stack_table *table)
{
	free(table->threads);
}

/* Whether `address` only continues a stack whose extent BPF determined by itself. */
static bool continues_sampled_stack(const struct sample_record *record, uint64_t address)
{
	for (size_t i = 0; i < record->window_count; i++) {
		const struct window_record *window = &record->windows[i];
		uint64_t margin = window->flags & WINDOW_CAPPED ? MERGE_DISTANCE : COPY_PAGE_SIZE;

		if (!(window->flags & WINDOW_LINKED) &&
		    address - window->address < window->size + margin)
			return true;
	}
	return false;
}

bool linked_stack_is_missing(const struct sample_record *record, const struct unwind_result *result)
{
	constexpr uint64_t USER_ADDRESS_LIMIT = UINT64_C(1) << 56;
	uint64_t address = result->missing_address;

	return address >= MERGE_DISTANCE && address < USER_ADDRESS_LIMIT &&
	       !continues_sampled_stack(record, address);
}

static bool was_range_read(const struct stack_range *range, const struct sample_record *record,
			   const struct unwind_result *result)
{
	for (size_t i = 0; i < record->window_count; i++) {
		const struct window_record *window = &record->windows[i];

		if ((result->read_windows >> i & 1) && window->address < range->end &&
		    range->start < window->address + window->size)
			return true;
	}
	return false;
}

/* Returns whether a range was removed. */
static bool expire_ranges(struct linked_thread *thread, const struct sample_record *record,
			  const struct unwind_result *result)
{
	bool has_changed = false;

	for (size_t i = 0; i < MAX_LINKED_STACKS; i++) {
		struct stack_range *range = &thread->stacks.ranges[i];

		if (was_range_read(range, record, result)) {
			thread->idle_sample_counts[i] = 0;
		} else if (range->end && ++thread->idle_sample_counts[i] >= EXPIRY_SAMPLE_COUNT) {
			*range = (struct stack_range){};
			has_changed = true;
		}
	}
	return has_changed;
}

/* Returns the index of a range near `address`, or else of an empty or least recently read one. */
static size_t select_range(struct linked_thread *thread, uint64_t address)
{
	struct stack_range *ranges = thread->stacks.ranges;
	size_t victim = 0;

	for (size_t i = 0; i < MAX_LINKED_STACKS; i++) {
		if (ranges[i].end && address + MERGE_DISTANCE >= ranges[i].start &&
		    address < ranges[i].end + MERGE_DISTANCE)
			return i;
		if (ranges[victim].end &&
		    (!ranges[i].end ||
		     thread->idle_sample_counts[i] > thread->idle_sample_counts[victim]))
			victim = i;
	}
	ranges[victim] = (struct stack_range){address, address};
	return victim;
}

/* Returns false if a range contains `address`: the sample was taken before BPF received it. */
static bool include_address(struct linked_thread *thread, uint64_t address)
{
	size_t index = select_range(thread, address);
	struct stack_range *range = &thread->stacks.ranges[index];
	/* Each extension costs a poll cycle of truncated samples, so the size grows geometrically.
	 */
	uint64_t growth = MIN(range->end - range->start, (uint64_t)MAX_STACK_SIZE);

	thread->idle_sample_counts[index] = 0;
	if (address >= range->start && address < range->end)
		return false;
	if (address <= range->start)
		range->start = address - MIN(MAX(growth, MARGIN_BELOW), address / 2);
	if (address >= range->end)
		range->end = address + MAX(growth, MARGIN_ABOVE);
	return true;
}

/* Returns the lowest stack pointer in the last window if only that one contains it, or else 0. */
static uint64_t find_linked_sp(const struct sample_record *record,
			       const struct unwind_result *result)
{
	size_t last = record->window_count - 1;
	const struct window_record *window = &record->windows[last];

	if (!(window->flags & WINDOW_LINKED) || !(result->read_windows >> last & 1))
		return 0;
	for (size_t i = 0; i < result->count; i++)
		if (result->stack_pointers[i] - window->address < window->size &&
		    !continues_sampled_stack(record, result->stack_pointers[i]))
			return result->stack_pointers[i];
	return 0;
}

const struct linked_stacks *linked_stack_table_update(struct linked_stack_table *table,
						      const struct sample_record *record,
						      const struct unwind_result *result)
{
	/* A window that BPF added speculatively needs a range too, if it was used. */
	uint64_t address = linked_stack_is_missing(record, result) ? result->missing_address :
								     find_linked_sp(record, result);

	if (!table->threads && !address)
		return nullptr;
	if (!table->threads)
		table->threads = alloc_zeroed(MAX_LINKED_THREADS, sizeof(*table->threads));

	struct linked_thread *thread = &table->threads[record->head.tid % MAX_LINKED_THREADS];

	if (thread->tid != record->head.tid || thread->stacks.pid != record->head.header.pid ||
	    thread->stacks.exec_id != record->exec_id) {
		if (!address)
			return nullptr;
		*thread = (struct linked_thread){
			.stacks = {.pid = record->head.header.pid, .exec_id = record->exec_id},
			.tid = record->head.tid,
		};
	}

	bool has_changed = expire_ranges(thread, record, result);

	has_changed |= address && include_address(thread, address);
	return has_changed ? &thread->stacks : nullptr;
}
