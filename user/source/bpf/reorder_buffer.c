#include "source/bpf/reorder_buffer.h"

/* Records are added far more often than one is left over, so the bytes are reused, not moved. */
static void reuse_if_empty(struct reorder_buffer *records)
{
	if (records->taken_count == records->entries.count)
		records->taken_count = records->entries.count = records->bytes.size = 0;
}

void *reorder_buffer_add(struct reorder_buffer *records, struct record_header header, size_t size)
{
	reuse_if_empty(records);
	size = roundup(size, 8);
	vector_push(&records->entries,
		    (struct reorder_entry){header.time_ns, records->bytes.size, size});

	struct record_header *record = memset(buffer_extend(&records->bytes, size), 0, size);

	*record = header;
	return record;
}

static int compare_entries(const void *left_entry, const void *right_entry)
{
	const struct reorder_entry *left = left_entry;
	const struct reorder_entry *right = right_entry;

	return COMPARE(left->time_ns, right->time_ns) ?: COMPARE(left->offset, right->offset);
}

void reorder_buffer_sort(struct reorder_buffer *records)
{
	reuse_if_empty(records);
	if (records->taken_count) {
		struct reorder_buffer rest = {0};

		for (size_t i = records->taken_count; i < records->entries.count; i++) {
			const struct reorder_entry *entry = &records->entries.items[i];
			const struct record_header *record =
				(void *)(records->bytes.data + entry->offset);

			memcpy(reorder_buffer_add(&rest, *record, entry->size), record,
			       entry->size);
		}
		reorder_buffer_release(records);
		*records = rest;
	}
	vector_sort(&records->entries, compare_entries);
}

const struct record_header *reorder_buffer_take(struct reorder_buffer *records, __u64 until_ns)
{
	if (records->taken_count == records->entries.count ||
	    records->entries.items[records->taken_count].time_ns > until_ns)
		return nullptr;
	return (void *)(records->bytes.data +
			records->entries.items[records->taken_count++].offset);
}

void reorder_buffer_release(struct reorder_buffer *records)
{
	buffer_release(&records->bytes);
	vector_deinit(&records->entries);
	records->taken_count = 0;
}
