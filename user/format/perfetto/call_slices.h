/* Stores timed calls as notes, and draws them as slices under their threads. */
#pragma once

#include "format/perfetto/track_writer.h"

typedef VECTOR(uint64_t) track_end_times;

/* Zero-initialize, then set `tracks`. */
struct call_slices {
	struct track_writer *tracks;
	/* Calls that can migrate overlap without nesting, so each takes the first free track. */
	VECTOR(track_end_times) end_times; /* by thread iid */
};

/* `thread_iid` is that of call->thread. */
void call_slices_add(struct call_slices *slices, const struct timed_call *call,
		     uint32_t thread_iid);
void call_slices_clear(struct call_slices *slices);
