/* A thread's state at one frame: its registers, and the copied parts of its stack. */
#pragma once

#include <string.h>

#include "unwind/cfi/row.h"
#include "unwind/unwinder.h"

struct registers {
	uint64_t known; /* bitmask of the valid entries of `values` */
	uint64_t values[REGISTER_COUNT];
};

static inline bool registers_get(const struct registers *registers, uint64_t number, uint64_t *out)
{
	if (number >= REGISTER_COUNT || !(registers->known & REGISTER_BIT(number)))
		return false;
	*out = registers->values[number];
	return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
	registers->known |= REGISTER_BIT(number);
	registers->values[number] = value;
}

static inline void registers_invalidate(struct registers *registers, unsigned number)
{
	registers->known &= ~REGISTER_BIT(number);
	registers->values[number] = 0;
}

/* Addresses that can be read without further checks. */
struct stack_span {
	uint64_t address;
	uint64_t size;
	const uint8_t *bytes;
};

struct stack_memory {
	const struct stack_window *windows;
	size_t window_count;
	uint8_t word_size;
	enum stack_status fault;     /* why the last read failed */
	uint64_t missing_address;    /* of the last read outside all windows */
	uint32_t read_windows;	     /* bitmask of the windows that have been read */
	struct stack_span last_span; /* of the last stack_read() */
};

/* Returns the window that contains `address` or ends at it, or nullptr. */
const struct stack_window *stack_find_window(const struct stack_memory *memory, uint64_t address);
/* Returns a span that contains `address`, or an empty span if that was not copied. */
struct stack_span stack_find_span(struct stack_memory *memory, uint64_t address);
/* Reads an unsigned integer of `size` bytes, from 1 to 8. */
bool stack_read(struct stack_memory *memory, uint64_t address, size_t size, uint64_t *out);

static inline bool stack_read_word(struct stack_memory *memory, uint64_t address, uint64_t *out)
{
	const struct stack_span *span = &memory->last_span;
	uint64_t offset = address - span->address;

	if (memory->word_size != sizeof(*out) || offset >= span->size ||
	    span->size - offset < sizeof(*out))
		return stack_read(memory, address, memory->word_size, out);
	memcpy(out, span->bytes + offset, sizeof(*out));
	return true;
}

/* Addresses wrap around at the size of a word. */
static inline uint64_t stack_wrap_address(const struct stack_memory *memory, uint64_t value)
{
	return memory->word_size == 8 ? value : (uint32_t)value;
}
