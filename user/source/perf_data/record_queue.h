/* Puts records in time order. perf writes each CPU's buffer in turn, once in every round. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct queued_record {
	uint64_t time_ns;
	uint64_t sequence_number; /* set by the queue; orders equal times */
	uint32_t type;		  /* perf's */
	uint16_t misc;
	uint32_t tid;	 /* of a sample or a deferred call chain */
	uint64_t cookie; /* of a sample whose call chain is deferred */
	void *data;	 /* owned: a struct sample_record, or the body of another record */
	size_t size;
};

/* A zeroed queue is empty. */
struct record_queue {
	VECTOR(struct queued_record) heap;
	uint64_t pushed_count;
	size_t total_size;
	uint64_t latest_ns;
	uint64_t previous_round_ns; /* latest_ns at the end of the previous round */
	uint64_t complete_ns;	    /* no record up to this time is still to come */
};

void record_queue_deinit(struct record_queue *queue);
void record_queue_push(struct record_queue *queue, struct queued_record record);
void record_queue_end_round(struct record_queue *queue);
void record_queue_close(struct record_queue *queue);
/* Whether no earlier record than the oldest can follow, or the queue is past its size limit. */
bool record_queue_can_pop(const struct record_queue *queue);
/* The caller frees the data. */
struct queued_record record_queue_pop(struct record_queue *queue);
