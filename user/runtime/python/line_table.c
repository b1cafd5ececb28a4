#include "runtime/python/line_table.h"

enum { NO_LINE_3_10 = -128, INSTRUCTION_SIZE = 2, ENTRY_START = 0x80, VARINT_CONTINUATION = 0x40 };

/* Entry forms. Forms below FORM_SAME_LINE also have a line delta of 0. */
enum { FORM_SAME_LINE = 10, FORM_NO_COLUMNS = 13, FORM_LONG = 14 };

static void add_range(python_lines *lines, uint32_t size, uint32_t line)
{
	struct python_line_range *last = lines->count ? &lines->items[lines->count - 1] : nullptr;

	if (last && last->line == line)
		last->end += size;
	else if (size)
		vector_push(lines, (struct python_line_range){(last ? last->end : 0) + size, line});
}

void python_lines_decode_3_10(struct reader table, uint32_t first_line, python_lines *out)
{
	for (uint32_t line = first_line; reader_get_remaining(&table) >= 2;) {
		uint8_t size = reader_read_u8(&table);
		int8_t delta = (int8_t)reader_read_u8(&table);

		line += delta == NO_LINE_3_10 ? 0 : delta;
		add_range(out, size, line);
	}
}

/* Reads a signed varint: six bits per byte, with the sign in the lowest bit. */
static uint32_t read_line_delta(struct reader *table)
{
	uint32_t value = 0;

	for (unsigned shift = 0; shift < 32; shift += 6) {
		uint32_t byte = reader_read_u8(table);

		value |= byte % VARINT_CONTINUATION << shift;
		if (!(byte & VARINT_CONTINUATION))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

void python_lines_decode(struct reader table, uint32_t first_line, python_lines *out)
{
	for (uint32_t line = first_line; reader_get_remaining(&table);) {
		uint8_t head = reader_read_u8(&table);
		unsigned form = head >> 3 & 15;

		if (!(head & ENTRY_START))
			continue; /* columns */
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += read_line_delta(&table);
		else if (form >= FORM_SAME_LINE && form < FORM_NO_COLUMNS)
			line += form - FORM_SAME_LINE;
		if (!table.failed)
			add_range(out, (head % 8 + 1) * INSTRUCTION_SIZE, line);
	}
}

uint32_t python_lines_find(const python_lines *lines, uint32_t offset)
{
	size_t low = 0;

	for (size_t high = lines->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (lines->items[middle].end <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < lines->count ? lines->items[low].line : 0;
}
