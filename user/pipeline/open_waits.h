/* The stacks of waits that are written in segments, by thread id. For the output thread. */
#pragma once

#include "profile/event.h"

struct open_wait;

/* Zero-initialized. */
struct open_waits {
	struct open_wait *by_tid;
};

/* Stores the stack, labels, status and wait kind of the `first` segment. */
void open_waits_begin(struct open_waits *waits, uint32_t tid, const struct sample *first);
/* Copies the stored values to `segment`. Does nothing if thread `tid` has no open wait. */
void open_waits_continue(struct open_waits *waits, uint32_t tid, bool is_last,
			 struct sample *segment);
/*
 * Copies the stacks and labels of open waits to the profile `to`, which replaces `from`. Removes
 * the waits of threads that had already exited at the previous call.
 */
void open_waits_move_to_profile(struct open_waits *waits, const struct profile *from,
				struct profile *to);
void open_waits_deinit(struct open_waits *waits);
