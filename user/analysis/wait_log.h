/* A sink that keeps each wait, with its segments joined, and optionally each CPU sample. */
#pragma once

#include "profile/sink.h"

struct log_entry {
	uint64_t start_ns; /* on CLOCK_REALTIME, which all inputs share */
	uint64_t weight;
	thread_id thread;
	stack_id stack;
	label_set_id labels;
	related_id related;
	uint8_t kind; /* enum wait_kind; WAIT_NONE for a CPU sample */
	enum waker_kind waker;
	bool is_exact;	/* it lasted from start_ns for `weight` nanoseconds */
	bool is_open;	/* it had not ended at its last segment */
	bool has_start; /* the log has its first segment */
};

/* Initialize with wait_log_init(). Must not be moved. */
struct wait_log {
	struct sink sink;
	const struct profile *profile;
	VECTOR(struct log_entry) entries; /* complete after EVENT_FINISH */

	bool keeps_cpu_samples;
	bool has_cpu_time;	     /* in the current input */
	uint64_t realtime_offset_ns; /* likewise */
	struct intern_table tasks;
	VECTOR(uint32_t) task_of_thread;
	VECTOR(struct log_entry) segments;
};

void wait_log_init(struct wait_log *log, const struct profile *profile, bool keeps_cpu_samples);
void wait_log_release(struct wait_log *log);
/* Returns a dense id from 1 that is the same for all names of a thread. */
uint32_t wait_log_get_task(struct wait_log *log, thread_id thread);

/* Whether `entry` is a whole wait with its own length. */
static inline bool log_entry_is_individual(const struct log_entry *entry)
{
	return entry->is_exact && entry->has_start && !entry->is_open;
}
