/*
 * A sink that splits a live recording into Perfetto traces in a spool. The files cover contiguous
 * time ranges, and each event is written to the file that contains its time.
 */
#pragma once

#include "daemon/spool/spool.h"
#include "profile/sink.h"

/* Statistics of a completed file. */
struct interval {
	uint64_t timestamp;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t size;
	uint64_t samples;
	uint64_t lost;
	uint64_t truncated;
};

struct rotation_options {
	/* Both are borrowed. */
	struct spool *spool;
	struct profile *profile;
	uint64_t interval_ns;
	uint64_t duration_ns;	 /* of the recording, or 0; prevents a very short last file */
	uint64_t close_delay_ns; /* time that a file stays open for EVENT_SYMBOLS */
	void (*on_complete)(const struct interval *interval, void *context);
	void *context;
};

struct sink *rotation_create(const struct rotation_options *options);
/* Ends the newest file at time_ns, which must not precede any event already sent. */
void rotation_end_file(struct sink *sink, uint64_t time_ns);
