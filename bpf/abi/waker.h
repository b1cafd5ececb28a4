/* What ended a wait, and the state that bpf/lib/wakers.h keeps to find it. */
#pragma once

#include <linux/types.h>

/* The numbers are stored in traces. */
enum waker_kind : __u8 {
	WAKER_UNKNOWN,	     /* also if the wait has not ended */
	WAKER_THREAD,	     /* of a target */
	WAKER_OTHER_PROCESS, /* nothing else about it is recorded */
	WAKER_KERNEL_THREAD, /* that is not a target */
	WAKER_TIMER,
	WAKER_INTERRUPT, /* or a softirq, or an exception such as a page fault */
	WAKER_KIND_COUNT,
};

/* Only `kind` is set unless it is WAKER_THREAD. */
struct waker_reference {
	__u64 record_ns; /* the time of the SAMPLE_WAKE record that has the waker's stack */
	__u32 tid;
	enum waker_kind kind;
	__u8 padding[3];
};

/* The end of the blocked part of a thread's current wait. */
struct wake {
	__u64 time_ns;	      /* 0 until the thread is woken */
	__u64 blocked_weight; /* 0 unless that part was selected */
	struct waker_reference waker;
};

/* A CPU's latest run of wakes from one system call. */
struct broadcast {
	__u64 register_hash;
	__u64 last_wake_ns;
	__u64 wake_count;
	__u64 record_ns;
};
