/*
 * Annotates samples with a program's phase and activities. Header-only, for C and C++.
 *
 *	unspool_set_phase(UNSPOOL_PHASE_STARTUP);
 *	load_index();
 *	unspool_set_phase(UNSPOOL_PHASE_RUNNING);
 *
 *	unspool_begin(UNSPOOL_ACTIVITY("compaction"));
 *	compact();
 *	unspool_end(UNSPOOL_ACTIVITY("compaction"));
 *
 * The state is process-wide, shared by all threads and libraries. A change is one write to
 * memory, which unspool reads at each sample.
 *
 * A span is an interval of one thread, which `unspool record --latency span:request` times:
 *
 *	UNSPOOL_SPAN_BEGIN("request");
 *	handle_request();
 *	UNSPOOL_SPAN_END("request");
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "annotation_state.h"

enum unspool_phase {
	UNSPOOL_PHASE_STARTUP = 1,
	UNSPOOL_PHASE_RUNNING = 2,
	UNSPOOL_PHASE_SHUTDOWN = 3
};

/* 0 is no activity: beginning and ending it does nothing. */
typedef unsigned unspool_activity;

/*
 * Linux ends the initial stack with eight unused zero bytes, after the executable's file name.
 * Every module of the process, and unspool, finds the state pointer there without a symbol.
 */
static inline uint64_t *unspool_meeting_point_(void)
{
	const uintptr_t page = 4096;
	uintptr_t at = getauxval(AT_EXECFN);

	/* If ld.so is run directly, AT_EXECFN points to an argument, and more strings follow. */
	while (at && (at + 8) % page != 0) {
		size_t length = strlen((const char *)at);

		at = length ? at + length + 1 : 0;
	}
	return (uint64_t *)at;
}

static inline struct unspool_annotation_state *unspool_connect_(void)
{
	static struct unspool_annotation_state unseen;
	uint64_t *meeting_point = unspool_meeting_point_();
	/* Not static, so that it outlives a library that is unloaded. */
	struct unspool_annotation_state *fresh =
		meeting_point ? (struct unspool_annotation_state *)calloc(1, sizeof(*fresh)) : NULL;
	uint64_t present = 0;

	if (!fresh)
		return &unseen;
	fresh->magic = UNSPOOL_ANNOTATION_MAGIC;
	if (__atomic_compare_exchange_n(meeting_point, &present, (uintptr_t)fresh, 0,
					__ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		return fresh;
	free(fresh);
	/* Not a pointer: a string starts eight bytes before a page boundary. */
	if (present >> 56 || present > UINTPTR_MAX)
		return &unseen;
	return (struct unspool_annotation_state *)(uintptr_t)present;
}

static inline struct unspool_annotation_state *unspool_state_(void)
{
	static struct unspool_annotation_state *known;
	struct unspool_annotation_state *state = __atomic_load_n(&known, __ATOMIC_ACQUIRE);

	if (__builtin_expect(!state, 0)) {
		state = unspool_connect_();
		__atomic_store_n(&known, state, __ATOMIC_RELEASE);
	}
	return state;
}

/* Until this is called, unspool infers the phase from the stacks. */
static inline void unspool_set_phase(enum unspool_phase phase)
{
	__atomic_store_n(&unspool_state_()->phase, phase, __ATOMIC_RELAXED);
}

/*
 * Returns the activity for `name`, which is truncated to 47 bytes. Equal names return the same
 * activity. Returns 0 for a new name once there are 32.
 */
static inline unspool_activity unspool_activity_named(const char *name)
{
	const __u32 being_added = 1U << 31;
	struct unspool_annotation_state *state = unspool_state_();
	unsigned index = 0;

	for (;;) {
		__u32 count = __atomic_load_n(&state->name_count, __ATOMIC_ACQUIRE) & ~being_added;

		for (; index < count; index++)
			if (strncmp(state->names[index], name, UNSPOOL_ACTIVITY_NAME_SIZE - 1) == 0)
				return index + 1;
		if (count == UNSPOOL_MAX_ACTIVITIES)
			return 0;
		if (__atomic_compare_exchange_n(&state->name_count, &count, count | being_added, 0,
						__ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
			for (size_t i = 0; i < UNSPOOL_ACTIVITY_NAME_SIZE - 1 && name[i]; i++)
				state->names[count][i] = name[i];
			__atomic_store_n(&state->name_count, count + 1, __ATOMIC_RELEASE);
			return count + 1;
		}
	}
}

/* For a constant `name`: the lookup is cached at each call site. */
#define UNSPOOL_ACTIVITY(name)                                                               \
	__extension__({                                                                      \
		static unsigned unspool_kept_;                                               \
		unsigned unspool_found_ = __atomic_load_n(&unspool_kept_, __ATOMIC_RELAXED); \
		if (!unspool_found_) {                                                       \
			unspool_found_ = unspool_activity_named(name) + 1;                   \
			__atomic_store_n(&unspool_kept_, unspool_found_, __ATOMIC_RELAXED);  \
		}                                                                            \
		unspool_found_ - 1;                                                          \
	})

/* An activity lasts until it has been ended as often as it was begun, by any threads. */
static inline void unspool_begin(unspool_activity activity)
{
	if (activity)
		__atomic_fetch_add(&unspool_state_()->depths[activity - 1], 1, __ATOMIC_RELAXED);
}

static inline void unspool_end(unspool_activity activity)
{
	if (activity)
		__atomic_fetch_sub(&unspool_state_()->depths[activity - 1], 1, __ATOMIC_RELAXED);
}

#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
/*
 * A nop, and a USDT note with its address. The "?" flag puts the note in the section group of the
 * code, so that the linker discards them together. A base address of 0 disables prelink adjustment.
 */
#define UNSPOOL_PROBE_(provider, name)                                       \
	__asm__ __volatile__("990: nop\n"                                    \
			     ".pushsection .note.stapsdt, \"?\", \"note\"\n" \
			     ".balign 4\n"                                   \
			     ".4byte 8, 992f - 991f, 3\n"                    \
			     ".asciz \"stapsdt\"\n"                          \
			     "991: .8byte 990b, 0, 0\n"                      \
			     ".asciz \"" provider "\", \"" name "\", \"\"\n" \
			     "992: .balign 4\n"                              \
			     ".popsection"                                   \
			     :                                               \
			     :                                               \
			     : "memory")
#else
#define UNSPOOL_PROBE_(provider, name) ((void)0)
#endif

/*
 * `name` is a string literal without quotes, backslashes or any of "%{|}:". A span ends on the
 * thread that began it, and spans with one name may nest. Each macro is one nop until the span is
 * timed.
 */
#define UNSPOOL_SPAN_BEGIN(name) UNSPOOL_PROBE_("unspool_span_begin", name)
#define UNSPOOL_SPAN_END(name) UNSPOOL_PROBE_("unspool_span_end", name)
