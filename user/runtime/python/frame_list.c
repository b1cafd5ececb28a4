#include "runtime/python/frame_list.h"

struct python_section python_split_section(struct section_view section)
{
	struct reader data = reader_make(section.bytes, section.size);
	const struct python_sample *head = reader_read_bytes(&data, sizeof(*head));
	struct reader items =
		reader_read_slice(&data, head ? head->frames_end / 8 * 8 - sizeof(*head) : 0);

	return (struct python_section){head, items, data};
}

bool python_read_item(struct reader *items, struct python_item *out)
{
	if (!reader_get_remaining(items))
		return false;

	uint64_t word = reader_read_u64(items);

	*out = (struct python_item){.is_marker = word & PYTHON_TAG_MARKER};
	if (out->is_marker) {
		out->marker = (uint8_t)word >> 1;
		out->value = word >> PYTHON_MARKER_VALUE_SHIFT;
	} else {
		out->frame.code = word;
		out->frame.check = reader_read_u32(items);
		out->frame.position = reader_read_u32(items);
	}
	return !items->failed;
}

bool python_read_frame_list(struct reader *items, struct python_frame_list *out)
{
	if (!python_read_item(items, &out->start) || !out->start.is_marker)
		return false;

	struct reader cursor = *items;
	struct python_item item;
	size_t size = 0;

	while (python_read_item(&cursor, &item) &&
	       !(item.is_marker && item.marker >= PYTHON_THREAD_STATE))
		size = cursor.at - items->at;
	out->items = reader_read_slice(items, size);
	return true;
}
