/* The event that triggers samples, by perf's names. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "base/error.h"

/* Not a perf type. The config of such an event is an enum probe_kind. */
constexpr uint32_t EVENT_TYPE_PROBE = UINT32_MAX;

struct sampled_event {
	const char *name;
	uint32_t type; /* PERF_TYPE_*, or EVENT_TYPE_PROBE */
	uint64_t config;
};

#define CPU_CLOCK_EVENT \
	((struct sampled_event){"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK})

/* Borrows the name. */
[[nodiscard]] struct error *sampled_event_find(const char *name, struct sampled_event *out);

static inline bool sampled_event_is_clock(const struct sampled_event *event)
{
	return event->type == PERF_TYPE_SOFTWARE && event->config == PERF_COUNT_SW_CPU_CLOCK;
}

/* Hardware events may be sampled from a non-maskable interrupt. */
static inline bool sampled_event_is_hardware(const struct sampled_event *event)
{
	return event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_RAW;
}

/* Whether the sampler runs in its own BPF object, without a sampling perf event. */
static inline bool sampled_event_is_traced(const struct sampled_event *event)
{
	return event->type == PERF_TYPE_TRACEPOINT || event->type == EVENT_TYPE_PROBE;
}
