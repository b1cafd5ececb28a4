#include "symbol/dwarf/split_ranges.h"

#include <dwarf.h>
#include <stdckdint.h>

struct range_decoder {
	const struct split_tables *tables;
	uint64_t code_start;
	uint64_t value;
	range_list *out;
	bool failed; /* an address index was out of bounds */
};

static void append_range(struct range_decoder *decoder, uint64_t start, uint64_t end)
{
	if (!decoder->failed && start >= decoder->code_start && start < end)
		vector_push(decoder->out, (struct range){start, end, decoder->value});
}

/* Returns a reader at element index of an array whose elements have element_size bytes. */
static struct reader seek_element(struct reader array, uint64_t index, size_t element_size)
{
	uint64_t offset;

	reader_read_bytes(&array, ckd_mul(&offset, index, element_size) ? UINT64_MAX : offset);
	return array;
}

static uint64_t get_indexed_address(struct range_decoder *decoder, uint64_t index)
{
	const struct split_tables *tables = decoder->tables;
	struct reader entry = seek_element(tables->addresses, index, tables->address_size);
	uint64_t address = reader_read_unsigned(&entry, tables->address_size);

	decoder->failed |= entry.failed;
	return address;
}

static bool is_address_index(unsigned form)
{
	return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
	       (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

/* Returns the encoded address, index or offset of attribute, without relocation by any base. */
static uint64_t read_operand(struct range_decoder *decoder, const Dwarf_Attribute *attribute)
{
	const struct split_tables *tables = decoder->tables;
	struct reader bytes = seek_element(tables->unit, attribute->valp - tables->unit.at, 1);
	unsigned form = attribute->form;
	uint64_t operand;

	if (form == DW_FORM_addr)
		operand = reader_read_unsigned(&bytes, tables->address_size);
	else if (form == DW_FORM_sec_offset || form == DW_FORM_data4 || form == DW_FORM_data8)
		operand = reader_read_unsigned(&bytes, tables->offset_size);
	else if (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4)
		operand = reader_read_unsigned(&bytes, form - DW_FORM_addrx1 + 1);
	else
		operand = reader_read_uleb(&bytes);
	decoder->failed |= bytes.failed;
	return operand;
}

static uint64_t read_address(struct range_decoder *decoder, const Dwarf_Attribute *attribute)
{
	uint64_t operand = read_operand(decoder, attribute);

	return is_address_index(attribute->form) ? get_indexed_address(decoder, operand) : operand;
}

/* DWARF 4, section 2.17.3. */
static void decode_address_pairs(struct range_decoder *decoder, struct reader list)
{
	size_t address_size = decoder->tables->address_size;
	uint64_t base = decoder->tables->base_address;

	for (;;) {
		uint64_t start = reader_read_unsigned(&list, address_size);
		uint64_t end = reader_read_unsigned(&list, address_size);

		if (list.failed || (!start && !end))
			return;
		if (start == (address_size == 4 ? UINT32_MAX : UINT64_MAX))
			base = end;
		else
			append_range(decoder, base + start, base + end);
	}
}

/* DWARF 5, section 2.17.3. */
static void decode_range_list(struct range_decoder *decoder, struct reader list)
{
	size_t address_size = decoder->tables->address_size;
	uint64_t base = decoder->tables->base_address;

	for (uint8_t kind;
	     (kind = reader_read_u8(&list)) != DW_RLE_end_of_list && kind <= DW_RLE_start_length;) {
		uint64_t start, end;

		if (kind == DW_RLE_offset_pair)
			start = base + reader_read_uleb(&list);
		else if (kind <= DW_RLE_startx_length)
			start = get_indexed_address(decoder, reader_read_uleb(&list));
		else
			start = reader_read_unsigned(&list, address_size);
		if (kind == DW_RLE_base_addressx || kind == DW_RLE_base_address) {
			base = start;
			continue;
		}
		if (kind == DW_RLE_startx_endx)
			end = get_indexed_address(decoder, reader_read_uleb(&list));
		else if (kind == DW_RLE_start_end)
			end = reader_read_unsigned(&list, address_size);
		else
			end = (kind == DW_RLE_offset_pair ? base : start) + reader_read_uleb(&list);
		if (!list.failed)
			append_range(decoder, start, end);
	}
}

static void decode_ranges(struct range_decoder *decoder, const Dwarf_Attribute *attribute)
{
	const struct split_tables *tables = decoder->tables;
	struct reader lists = tables->range_lists;
	uint64_t offset = read_operand(decoder, attribute);

	if (attribute->form == DW_FORM_rnglistx) {
		lists = seek_element(lists, tables->offsets_start, 1);

		struct reader entry = seek_element(lists, offset, tables->offset_size);

		offset = reader_read_unsigned(&entry, tables->offset_size);
		decoder->failed |= entry.failed;
	}
	if (tables->version < 5)
		decode_address_pairs(decoder, seek_element(lists, offset, 1));
	else
		decode_range_list(decoder, seek_element(lists, offset, 1));
}

void split_ranges_append(const struct split_tables *tables, Dwarf_Die *die, uint64_t code_start,
			 uint64_t value, range_list *out)
{
	struct range_decoder decoder = {tables, code_start, value, out};
	Dwarf_Attribute low, high, ranges;
	Dwarf_Word size;

	if (dwarf_attr(die, DW_AT_low_pc, &low) && dwarf_attr(die, DW_AT_high_pc, &high)) {
		uint64_t start = read_address(&decoder, &low);

		if (high.form == DW_FORM_addr || is_address_index(high.form))
			append_range(&decoder, start, read_address(&decoder, &high));
		else if (dwarf_formudata(&high, &size) == 0)
			append_range(&decoder, start, start + size);
	} else if (dwarf_attr(die, DW_AT_ranges, &ranges)) {
		decode_ranges(&decoder, &ranges);
	}
}
