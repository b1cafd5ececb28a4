/* Passes timed calls to the output thread. */
#pragma once

#include "abi/timed_call.h"
#include "pipeline/interner.h"
#include "process/live_process.h"

/* Zero-initialize, then set the first two fields. */
struct call_entries {
	struct queue *queue;
	const char *const *names; /* by function index */
	uint64_t rejected_counts[MAX_TIMED_FUNCTIONS];
};

/* For the drain thread. A call that finds the queue full is reported as CALL_LOST, with the next
 * one that fits. */
void call_entries_push(struct call_entries *entries, const struct call_record *record,
		       struct live_process *process);
/* For the output thread. Returns the call of a queued EVENT_CALL, with its ids. */
struct timed_call call_entry_intern(const struct queued *entry, struct interner *interner);
