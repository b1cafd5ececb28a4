/* Converts the packets of a segment into events, and counts the skipped events. */
#pragma once

#include "format/perfetto/table_reader.h"
#include "profile/sink.h"

enum skip_reason {
	SKIP_NONE,
	SKIP_NO_STATE,
	SKIP_NO_TIME,
	SKIP_UNKNOWN_ID,
	SKIP_BAD_VALUE,
	SKIP_COUNT
};

/* Perfetto's incremental state. */
struct sequence {
	bool is_valid; /* it was cleared, and no packet was lost since */
	struct table_reader tables;
	uint32_t default_clock;
	bool has_delta_clock;
	uint64_t delta_clock_us;
	VECTOR(struct annotation) annotations; /* by thread iid; kept on the main sequence only */
	/* Of the streaming encoding. */
	bool has_thread;
	uint64_t thread_clock_us;
	struct annotation annotation;
};

struct event_reader {
	struct profile *profile;
	struct sink *sink;
	struct sequence *main; /* nullptr outside a recording */
	uint64_t period;
	uint32_t type_count;
	uint32_t off_cpu_type;	       /* at least MAX_SAMPLE_TYPES if there is none */
	struct measure interval_types; /* those with AGGREGATION_DURATION */
	struct measure block_types;    /* those whose samples are heap blocks */
	uint64_t suspended_ns;	       /* BOOTTIME less MONOTONIC */
	uint64_t latest_ns;
	uint64_t skipped[SKIP_COUNT];
};

/* Call it before the first packet of each recording. */
void event_reader_begin(struct event_reader *reader, const struct recording *recording);
/* The sequence must already have the packet's clear, defaults and interned data. */
[[nodiscard]] struct error *event_reader_read(struct event_reader *reader,
					      struct sequence *sequence,
					      const Perfetto__TracePacket *packet);
