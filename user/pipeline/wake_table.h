/*
 * The SAMPLE_WAKE records whose waits have not been processed yet. A wake's record precedes that of
 * its wait, which refers to it with a struct waker_reference. Each table belongs to one thread.
 */
#pragma once

#include "abi/record.h"
#include "base/hash.h"
#include "profile/profile.h"

struct wake_entry {
	struct waker_reference key;
	struct related waker;
	bool is_shared; /* by several waits */
	UT_hash_handle hh;
};

/* Zero-initialized. */
struct wake_table {
	struct wake_entry *entries; /* oldest first */
};

/* Also removes the entries that are far older than `key`. */
struct wake_entry *wake_table_add(struct wake_table *table, struct waker_reference key);
struct wake_entry *wake_table_find(const struct wake_table *table, struct waker_reference key);
/* `entry` may be nullptr. */
void wake_table_remove(struct wake_table *table, struct wake_entry *entry);
void wake_table_deinit(struct wake_table *table);

/* Returns the key of the SAMPLE_WAKE record of thread `tid` at `time_ns`. */
static inline struct waker_reference wake_make_key(uint32_t tid, uint64_t time_ns)
{
	return (struct waker_reference){.record_ns = time_ns, .tid = tid, .kind = WAKER_THREAD};
}
