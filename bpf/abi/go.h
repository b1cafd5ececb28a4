/* Go definitions shared by BPF and user space. */
#pragma once

#include <linux/types.h>

/* Part of a process's settings; all zero unless it runs Go. */
struct go_settings {
	/* The offset of the current g from the thread pointer, or else */
	__s64 tls_offset;
	__u64 tls_offset_address; /* the address at which ld.so stored that offset */
	__u32 labels_offset;	  /* of g.labels; 0 if the program cannot set pprof labels */
	__u32 labels_are_in_map;  /* before Go 1.24; they are now in a slice */
};

/*
 * The payload of SECTION_GO: the state needed to unwind between a goroutine's stack and its
 * thread's system stack (g0's).
 */
struct go_stacks {
	__u64 system_sp; /* at which the thread last left its system stack */
	/* The rest is of the thread's goroutine, if it has one. */
	__u64 bottom;
	__u64 top;
	/* Where it was last suspended. These may be stale while it runs. */
	__u64 sp;
	__u64 pc;
	__u64 link;
};
