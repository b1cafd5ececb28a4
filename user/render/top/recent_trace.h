/* Keeps the last 30 to 60 seconds of a recording in memory, as a trace that can be saved. */
#pragma once

#include "base/output.h"
#include "profile/sink.h"

struct trace_segment {
	int fd; /* a memfd */
	uint64_t start_ns;
};

/* Zero-initialize, then set `profile`. */
struct recent_trace {
	struct profile *profile;
	struct recording *recording;
	VECTOR(struct trace_segment) segments; /* oldest first; the last one is being written */
	struct output *output;
	struct sink *writer;
	uint64_t flushed_until_ns;
};

[[nodiscard]] struct error *recent_trace_accept(struct recent_trace *trace,
						const struct event *event);
/* Writes the events up to the last EVENT_FLUSH to `path`, and stores the time that they cover. */
[[nodiscard]] struct error *recent_trace_save(struct recent_trace *trace, const char *path,
					      uint64_t *length_ns);
void recent_trace_deinit(struct recent_trace *trace);
