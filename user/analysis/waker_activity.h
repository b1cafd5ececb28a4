/* Finds what the threads that ended some waits were doing during those waits. */
#pragma once

#include "analysis/wait_groups.h"

typedef VECTOR(const struct log_entry *) entry_list;

/* An index of a log that has the waits and CPU samples of all threads. */
struct timelines {
	struct wait_log *log;
	VECTOR(entry_list) by_task; /* each in time order */
	entry_list cpu_samples;	    /* likewise */
};

/* Borrows `log`, which must be complete. */
void timelines_init(struct timelines *timelines, struct wait_log *log);
void timelines_release(struct timelines *timelines);

/*
 * Adds to `out` the activity of each waker of `waits`, clipped to the wait that it ended. With
 * `follows_chains`, a waker's own wait is replaced by the activity of the thread that ended that.
 */
void timelines_collect_wakers(struct timelines *timelines, const struct wait_group *waits,
			      bool follows_chains, struct wait_groups *out);
/* Adds to `out` the CPU samples of the other threads in each waiter's process, during `waits`. */
void timelines_collect_siblings(struct timelines *timelines, const struct wait_group *waits,
				struct wait_groups *out);
