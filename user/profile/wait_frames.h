/* The table of well-known functions that show what a wait is for. */
#pragma once

#include "profile/event.h"

/* Only this many of a stack's innermost user frames are matched. */
constexpr size_t WAIT_FRAME_SEARCH_DEPTH = 16;

/* The key of the sample label that names a wait's lock. */
#define LOCK_LABEL_KEY "lock"

/* Views attribute runnable time to this, instead of to the function that was preempted. */
#define RUN_QUEUE_NAME "[run queue]"

struct wait_class {
	enum wait_kind kind;
	const char *lock_name; /* of a well-known lock, such as "GIL"; else nullptr */
};

/* Refines `kind`, which the scheduler's state and the system call imply, by the wait's `stack`. */
struct wait_class wait_frames_classify(const struct profile *profile, stack_id stack,
				       enum wait_kind kind);
/* Whether `function` is an entry to a program's own implementation of waiting or waking. */
bool wait_frames_is_primitive(const char *function);
/* Returns the name or address of the lock in a wait's `labels`, or 0. */
string_id wait_labels_find_lock(const struct profile *profile, label_set_id labels);
