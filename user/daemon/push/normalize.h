/* Rewrites names, threads and stacks so that Pyroscope, with default limits, stores them intact. */
#pragma once

#include "profile/event.h"

/*
 * Returns a copy of recording whose event name and label keys are identifiers. Label keys keep '.'
 * if keeps_dots is set. The caller destroys the copy.
 */
struct recording *normalize_recording(const struct recording *recording, bool keeps_dots);

/*
 * Returns a thread without pid and tid, and with '*' for each number in the name of a pool thread.
 * The server creates a series for each distinct label set, and limits the series count.
 */
thread_id normalize_thread(struct profile *profile, thread_id id);

/* Omits the middle of a stack that exceeds the server's depth limit, which would drop the leaf. */
stack_id normalize_stack(struct profile *profile, stack_id id);
