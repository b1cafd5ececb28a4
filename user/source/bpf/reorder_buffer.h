/* The records other than samples, gathered from all their buffers and put in time order. */
#pragma once

#include "abi/record.h"
#include "base/buffer.h"

struct reorder_entry {
	__u64 time_ns;
	size_t offset;
	size_t size;
};

/* Zero-initialized. */
struct reorder_buffer {
	struct buffer bytes;
	VECTOR(struct reorder_entry) entries;
	size_t taken_count;
};

/* Returns a record of `size` bytes, zeroed except for `header`. Valid until the next call. */
void *reorder_buffer_add(struct reorder_buffer *records, struct record_header header, size_t size);
/* Removes the records that were taken, and sorts the rest. Equal times keep their order. */
void reorder_buffer_sort(struct reorder_buffer *records);
/* Returns the oldest record if its time is at most `until_ns`, or else nullptr. */
const struct record_header *reorder_buffer_take(struct reorder_buffer *records, __u64 until_ns);
void reorder_buffer_release(struct reorder_buffer *records);
