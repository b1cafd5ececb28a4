#include "unwind/thread_state.h"

const struct stack_window *stack_find_window(const struct stack_memory *memory, uint64_t address)
{
	for (size_t i = 0; i < memory->window_count; i++)
		if (address - memory->windows[i].address <= memory->windows[i].size)
			return &memory->windows[i];
	return nullptr;
}

/* Returns the page of `address` and following present pages, clipped to `window`. */
static struct stack_span get_present_span(const struct stack_window *window, uint64_t address)
{
	uint64_t window_offset = address - window->address;
	uint64_t page_offset = address % STACK_PAGE_SIZE;
	uint64_t page = (window->address % STACK_PAGE_SIZE + window_offset) / STACK_PAGE_SIZE;
	uint64_t absent = window->absent[page / 64] >> (page % 64);
	uint64_t present = absent ? (uint64_t)__builtin_ctzll(absent) : 64 - page % 64;
	uint64_t first = window_offset - MIN(window_offset, page_offset);
	uint64_t end = MIN(window->size, window_offset + present * STACK_PAGE_SIZE - page_offset);

	if (!present)
		return (struct stack_span){0};
	return (struct stack_span){window->address + first, end - first, window->bytes + first};
}

struct stack_span stack_find_span(struct stack_memory *memory, uint64_t address)
{
	enum stack_status fault = memory->window_count ? STACK_BAD_UNWIND_INFO : STACK_TOO_DEEP;

	for (size_t i = 0; i < memory->window_count; i++) {
		const struct stack_window *window = &memory->windows[i];

		if (address - window->address >= window->size) {
			if (window->capped && address >= window->address)
				fault = STACK_TOO_DEEP;
			continue;
		}
		memory->read_windows |= 1U << i;
		if (!window->absent)
			return (struct stack_span){window->address, window->size, window->bytes};

		struct stack_span span = get_present_span(window, address);

		if (span.size)
			return span;
		fault = STACK_ABSENT_PAGE;
		break;
	}
	memory->fault = fault;
	if (fault != STACK_ABSENT_PAGE)
		memory->missing_address = address;
	return (struct stack_span){0};
}

bool stack_read(struct stack_memory *memory, uint64_t address, size_t size, uint64_t *out)
{
	*out = 0;
	for (size_t bytes_read = 0; bytes_read < size;) {
		struct stack_span span = stack_find_span(memory, address + bytes_read);
		uint64_t span_offset = address + bytes_read - span.address;

		if (!span.size)
			return false;
		memory->last_span = span;
		if (size == sizeof(*out) && !bytes_read &&
		    span.size - span_offset >= sizeof(*out)) {
			memcpy(out, span.bytes + span_offset, sizeof(*out));
			break;
		}
		for (; bytes_read < size && span_offset < span.size; bytes_read++, span_offset++)
			*out |= (uint64_t)span.bytes[span_offset] << (8 * bytes_read);
	}
	return true;
}
