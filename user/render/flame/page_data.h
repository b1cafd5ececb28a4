/* Encodes the data of the interactive page in the format that data.js reads. */
#pragma once

#include "analysis/timeline.h"
#include "base/buffer.h"

/* An individual wait, or a timed call. */
struct page_slice {
	uint64_t start_ns; /* on CLOCK_REALTIME */
	uint64_t duration_ns;
	thread_id thread;
	string_id name; /* of a call; the remaining fields are a wait's */
	stack_id stack;
	struct related waker;
	uint8_t wait; /* enum wait_kind */
	enum waker_kind waker_kind;
};

typedef VECTOR(struct page_slice) page_slices;

struct flame_page {
	const struct sample_aggregator *sample_aggregator; /* needs rows only in a comparison */
	const struct sample_aggregator
		*before; /* set in a comparison: bin 0 is `before`, bin 1 is after */
	const struct timeline *timeline;
	struct measure measure;	    /* the initially selected measure */
	page_slices *slices;	    /* page_data_append() sorts them */
	const char *input_names[2]; /* in a comparison */
	bool embeds_source;
};

void page_data_append(struct buffer *out, const struct flame_page *page);
