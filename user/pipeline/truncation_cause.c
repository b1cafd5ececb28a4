#include "pipeline/truncation_cause.h"

/* Whether the outermost frame is in, or just past, a window that `max_stack_size` limited. */
static bool has_reached_size_limit(const struct sample_record *record,
				   const struct unwind_result *result, uint32_t max_stack_size)
{
	uint64_t sp = result->stack_pointers[result->count - 1];

	for (size_t i = 0; i < record->window_count; i++) {
		const struct window_record *window = &record->windows[i];

		if (window->flags & WINDOW_CAPPED && window->size >= (max_stack_size & ~7U) &&
		    sp - window->address < 2ULL * MAX_STACK_SIZE)
			return true;
	}
	return false;
}

/* True during a gap in the records, and if /proc could not be read after one or at attach. */
static bool are_mappings_missing(const struct address_space *space)
{
	return !(space->inherited ?: space)->mappings.count;
}

enum stack_status truncation_cause_classify(const struct sample_record *record,
					    const struct unwind_result *result,
					    const struct address_space *space,
					    uint32_t max_stack_size)
{
	switch (result->status) {
	case STACK_TOO_DEEP:
		if (result->count == MAX_UNWOUND_FRAMES)
			return STACK_FRAME_LIMIT;
		return result->count && has_reached_size_limit(record, result, max_stack_size) ?
			       STACK_TOO_DEEP :
			       STACK_EXTENT_UNKNOWN;
	case STACK_NO_MAPPING:
		return are_mappings_missing(space) ? STACK_MAPPINGS_LOST : STACK_NO_MAPPING;
	case STACK_NO_FILE:
		return result->pending ? STACK_READ_TIMEOUT : STACK_NO_FILE;
	default:
		return result->status;
	}
}
