/* A sink that forwards the events of one period, and computes how much of it was sampled. */
#pragma once

#include "analysis/time_spec.h"
#include "base/buffer.h"
#include "profile/sink.h"

struct coverage {
	struct period period; /* as requested; an unset bound is that of the recordings */
	uint64_t seen_ns;     /* time within `period` in which any input was sampling */
};

/*
 * Creates a sink that clips inputs, pauses and waits to the period, and drops inputs outside it. If
 * `recorded` is zero, `from` and `to` are resolved against the first input's start. At EVENT_FINISH
 * the sink fills in `coverage`, or fails if nothing was recorded in the period. Pointers are
 * borrowed.
 */
struct sink *window_create(struct time_spec from, struct time_spec to, struct period recorded,
			   struct sink *next, struct coverage *coverage);
