/* A sink that forwards only the timed calls that were slow, and the samples inside them. */
#pragma once

#include "profile/sink.h"

/*
 * Creates a filter for the calls that took longer than `threshold_ns`. Waits are clipped to those
 * calls. A call arrives after its samples, so all events are deferred until EVENT_FINISH, which
 * fails if there were no timed calls. Pointers are borrowed.
 */
struct sink *slow_calls_create_filter(uint64_t threshold_ns, struct profile *profile,
				      struct sink *next);
