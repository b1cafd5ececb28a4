#include "runtime/v8/line_table.h"

/* Both fields are stored plus 1. Bit 0 marks a position in a C++ or Torque file. */
enum { SCRIPT_OFFSET_SHIFT = 1, SCRIPT_OFFSET_BITS = 30, INLINING_ID_SHIFT = 31 };

struct v8_location v8_decode_source_position(uint64_t position)
{
	uint32_t offset = position >> SCRIPT_OFFSET_SHIFT & ((1 << SCRIPT_OFFSET_BITS) - 1);

	return (struct v8_location){position & 1 ? UINT32_MAX : offset - 1,
				    (uint16_t)(position >> INLINING_ID_SHIFT)};
}

bool v8_line_table_decode(struct reader bytes, bool has_breakable_positions, v8_line_table *out)
{
	/* Each row is a pair of differences. Offset -1 stands for the function's entry. */
	int64_t offset = -1;
	uint64_t position = 0;

	while (reader_get_remaining(&bytes)) {
		uint64_t offset_delta = reader_read_uleb(&bytes);
		uint64_t zigzag = reader_read_uleb(&bytes);

		/* The low bits of offset_delta are flags. */
		offset_delta >>= has_breakable_positions ? 2 : 1;
		if (bytes.failed || offset_delta > INT32_MAX || offset > INT32_MAX)
			return false;
		offset += (int64_t)offset_delta;
		position += zigzag >> 1 ^ -(zigzag & 1);
		vector_push(out, (struct v8_line_row){MAX(offset, 0),
						      v8_decode_source_position(position)});
	}
	return true;
}

struct v8_location v8_line_table_find(const v8_line_table *table, uint32_t offset)
{
	size_t low = 0, high = table->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (table->items[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? table->items[low - 1].location : (struct v8_location){};
}
