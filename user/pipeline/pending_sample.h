/* A raw sample, with the code that its addresses referred to when it was taken. */
#pragma once

#include "process/code_owner.h"
#include "process/live_process.h"

/* All pointers are borrowed. */
struct pending_sample {
	const struct sample_record *record; /* only its head, unless pending_sample_has_stack() */
	size_t size;
	struct live_process *process;
	struct address_space *space;
	struct code_owner *kernel_code;
	struct tracked_block *block; /* nullptr unless it is an allocation */
};

static inline bool pending_sample_has_stack(const struct pending_sample *sample)
{
	return sample->size >= sizeof(*sample->record);
}

/* Returns the time that the sample has in the output: for a wait, its start. */
static inline uint64_t pending_sample_get_time(const struct pending_sample *sample)
{
	const struct sample_header *head = &sample->record->head;

	return head->flags & SAMPLE_WAIT ? head->wait_start_ns : head->header.time_ns;
}
