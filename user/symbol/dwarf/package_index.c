/* DWARF 5, section 7.3.5.3. */
#include "symbol/dwarf/package_index.h"

#include <dwarf.h>

constexpr uint32_t MAX_COLUMN_COUNT = 64;

/* Returns the row of unit_id, counted from 1, or 0. Advances index past the hash table. */
static uint32_t find_row(struct reader *index, uint64_t slot_count, uint64_t unit_id)
{
	const struct reader ids = reader_read_slice(index, slot_count * sizeof(uint64_t));
	const struct reader rows = reader_read_slice(index, slot_count * sizeof(uint32_t));
	uint64_t stride = (unit_id >> 32) | 1;

	for (uint64_t probe = 0; probe < slot_count && !index->failed; probe++) {
		uint64_t slot = (unit_id + probe * stride) & (slot_count - 1);
		struct reader id = ids, row = rows;

		reader_read_bytes(&id, slot * sizeof(uint64_t));
		reader_read_bytes(&row, slot * sizeof(uint32_t));

		uint32_t row_number = reader_read_u32(&row);

		if (!row_number || reader_read_u64(&id) == unit_id)
			return row_number;
	}
	return 0;
}

bool package_index_find(struct reader index, uint64_t unit_id,
			struct contribution out[SPLIT_STRINGS])
{
	uint32_t version = reader_read_u32(&index); /* in version 5, 16 bits and zero padding */
	uint64_t column_count = reader_read_u32(&index);
	uint64_t unit_count = reader_read_u32(&index);
	uint32_t row = find_row(&index, reader_read_u32(&index), unit_id);

	if ((version != 2 && version != 5) || column_count > MAX_COLUMN_COUNT || !row ||
	    row > unit_count)
		return false;

	uint64_t row_size = column_count * sizeof(uint32_t);
	struct reader section_ids = reader_read_slice(&index, row_size);
	struct reader offsets = reader_read_slice(&index, unit_count * row_size);
	struct reader sizes = reader_read_slice(&index, unit_count * row_size);

	reader_read_bytes(&offsets, (row - 1) * row_size);
	reader_read_bytes(&sizes, (row - 1) * row_size);
	memset(out, 0, SPLIT_STRINGS * sizeof(*out));
	while (reader_get_remaining(&section_ids)) {
		uint32_t section_id = reader_read_u32(&section_ids);
		struct contribution contribution = {reader_read_u32(&offsets),
						    reader_read_u32(&sizes)};

		if (section_id == DW_SECT_INFO)
			out[SPLIT_INFO] = contribution;
		else if (section_id == DW_SECT_ABBREV)
			out[SPLIT_ABBREVIATIONS] = contribution;
		else if (section_id == DW_SECT_STR_OFFSETS)
			out[SPLIT_STRING_OFFSETS] = contribution;
		else if (section_id == DW_SECT_RNGLISTS && version == 5)
			out[SPLIT_RANGE_LISTS] = contribution;
	}
	return !index.failed;
}
