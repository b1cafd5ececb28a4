/* The timed calls of each function, for percentiles and histograms. */
#pragma once

#include "profile/sink.h"

struct call_time {
	uint64_t duration_ns;
	uint64_t offset_ns; /* of its start, from the start of the first recording */
	thread_id thread;
};

struct function_latency {
	string_id name;
	VECTOR(struct call_time) calls; /* those with a duration */
	uint64_t outcome_counts[CALL_OUTCOME_COUNT];
	uint64_t total_ns;
};

/* Zero-initialize, then set sink.accept to latencies_accept. */
struct latencies {
	struct sink sink;
	VECTOR(struct function_latency) functions; /* in order of appearance */
	uint64_t first_start_realtime_ns;
	uint64_t origin_ns; /* that instant on the current input's clock */
};

/* After EVENT_FINISH, each function's calls are sorted, shortest first. */
[[nodiscard]] struct error *latencies_accept(struct sink *sink, const struct event *event);
void latencies_release(struct latencies *latencies);
/* Returns the nearest-rank percentile, for `per_mille` from 0 to 1,000. There must be a call. */
uint64_t function_latency_get_percentile(const struct function_latency *function,
					 unsigned per_mille);
