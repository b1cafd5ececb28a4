/* One call of a function, or one span, that `record --latency` timed. */
#pragma once

#include "abi/call_outcome.h"
#include "profile/profile.h"

struct timed_call {
	uint64_t start_ns;
	uint64_t duration_ns; /* 0 unless timed_call_has_duration() */
	uint64_t count;	      /* 1 unless the outcome is CALL_LOST */
	thread_id thread;     /* on which it ended; never 0 */
	string_id name;	      /* the argument of --latency */
	enum call_outcome outcome;
	bool can_migrate;  /* other calls may have run on `thread` meanwhile, as in Go */
	bool is_estimated; /* a frame of a flame chart, which is drawn but not stored */
};

static inline bool timed_call_has_duration(const struct timed_call *call)
{
	return call->outcome < CALL_UNTIMED;
}

static inline uint64_t timed_call_get_end(const struct timed_call *call)
{
	return call->start_ns + call->duration_ns;
}
