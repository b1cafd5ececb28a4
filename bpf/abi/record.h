/* The records that the BPF programs write to rings. Fixed-width fields; no implicit padding. */
#pragma once

#include <linux/types.h>

#include "abi/go.h"
#include "abi/leaf_code.h"
#include "abi/sample_section.h"
#include "abi/waker.h"

enum record_kind {
	RECORD_SAMPLE = 1,  /* struct sample_record */
	RECORD_FORK,	    /* struct process_record, of the child */
	RECORD_EXEC,	    /* struct process_record, then the command line */
	RECORD_JOIN,	    /* struct process_record: found running, or moved to another cgroup */
	RECORD_EXIT,	    /* the header alone: the process's last thread is exiting */
	RECORD_HEAP,	    /* struct heap_record */
	RECORD_CALL,	    /* struct call_record */
	RECORD_RETURN_SITE, /* struct return_site_record; only the live source acts on it */
	/* User space adds these, from perf's side-band: */
	RECORD_MAPPING,	  /* struct mapping_record */
	RECORD_NEW_IMAGE, /* the header alone: exec has replaced the memory; RECORD_EXEC follows */
	RECORD_GAP_BEGIN, /* the header alone: records other than samples are missing from here */
	RECORD_GAP_END,	  /* the header alone: a RECORD_JOIN for each process follows */
	RECORD_KERNEL_CODE_FREED, /* struct freed_code_record */
};

/* Pids and tids are those of unspool's pid namespace. */
struct record_header {
	__u16 kind; /* enum record_kind */
	__u16 cpu;
	__u32 pid;
	__u64 time_ns; /* CLOCK_BOOTTIME */
};

enum {
	COMM_SIZE = 16,
	CGROUP_NAMES_SIZE = 768,
	MAX_COMMAND_LINE_SIZE = 32768,
	MAX_KERNEL_DEPTH = 127,
	KERNEL_FRAMES_OMITTED =
		2, /* a pseudo-address after a kernel stack that reached its limit */
	MAX_STACK_WINDOWS = 4,
	MAX_STACK_SIZE = 8 << 20,
	SAMPLED_REGISTER_COUNT = 33,
	COPY_PAGE_SIZE = 4096, /* the unit in which absent memory is reported */
};

struct process_record {
	struct record_header header;
	__u32 tid; /* a thread that has the address space */
	__u32 parent_pid;
	__u32 uid;
	__u32 exec_id;	  /* rises at each exec, and is inherited */
	__u64 start_ns;	  /* of the pid */
	__u64 code_start; /* at exec: the span of the program's own executable segments */
	__u64 code_size;
	__u32 command_line_size;
	__u16 cgroup_names_size;
	__u16 is_new_program; /* at exec: no target has run this file in the last second */
	char comm[COMM_SIZE];
	char cgroup_names[CGROUP_NAMES_SIZE]; /* innermost first, each ending with a NUL */
};

struct freed_code_record {
	struct record_header header;
	__u64 address;
	__u64 size;
	char name[128];
};

enum sample_flag {
	SAMPLE_IN_KERNEL = 1 << 0,
	SAMPLE_HAS_USER_STATE = 1 << 1, /* not so in kernel threads, and parts of exec and exit */
	SAMPLE_IN_SYSTEM_CALL = 1 << 2,
	SAMPLE_32_BIT = 1 << 3,
	SAMPLE_IN_EXEC = 1 << 4,
	SAMPLE_EXITING = 1 << 5,
	SAMPLE_WAIT = 1 << 6, /* off CPU; its weight is nanoseconds */
	SAMPLE_WAIT_RUNNABLE = 1 << 7,
	SAMPLE_WAIT_FOR_IO = 1 << 8,
	SAMPLE_WAIT_UNINTERRUPTIBLE = 1 << 9,
	SAMPLE_WAIT_IS_OPEN = 1 << 10,		 /* more segments will follow */
	SAMPLE_WAIT_CONTINUES = 1 << 11,	 /* header only: an earlier segment had the stack */
	SAMPLE_WAIT_STOPPED = 1 << 12,		 /* by a signal or a debugger */
	SAMPLE_KERNEL_STACK_TRUNCATED = 1 << 13, /* it ends with KERNEL_FRAMES_OMITTED */
	SAMPLE_HAD_SETTINGS = 1 << 14,	 /* its process's; a full map drops the least used */
	SAMPLE_WAIT_IS_EXACT = 1 << 15,	 /* its weight is its length, not clipped by the start */
	SAMPLE_WAIT_WAS_SWEPT = 1 << 16, /* it has an earlier segment */
	SAMPLE_WAIT_ON_PIPE = 1 << 17,	 /* or on a character device, and on no socket */
	SAMPLE_WAKE = 1 << 18, /* the thread is ending a selected wait; it has no weight */
	SAMPLE_WAKE_IS_SHARED = 1 << 19, /* several waits may refer to it */
	SAMPLE_ALLOCATION = 1 << 28,	 /* of a heap block; its weight is bytes */
	SAMPLE_AT_RETURN = 1 << 29,	 /* its pc is a return address */
};

struct heap_allocation {
	__u64 address;
	__u64 size;
};

/* When the ring is nearly full, only this is submitted, so that the weight is still counted. */
struct sample_header {
	struct record_header header;
	__u64 weight;
	__u32 tid;
	__u32 flags; /* enum sample_flag */
	char comm[COMM_SIZE];
	/* Of a wait: */
	__u64 wait_start_ns;
	__u32 runnable_share; /* from being woken to running, in 65,536ths of its weight */
	__s32 system_call;    /* its number; negative outside one */
	union {
		struct waker_reference waker;
		struct heap_allocation allocation; /* with SAMPLE_ALLOCATION */
	};
};

enum window_flag {
	WINDOW_CAPPED = 1 << 0,	   /* the stack may go on above it */
	WINDOW_HAS_HOLES = 1 << 1, /* otherwise its bitmap was not written */
	WINDOW_TOP_UNKNOWN = 1 << 2,
	WINDOW_LINKED = 1 << 3, /* from struct linked_stacks; such windows come last */
};

struct window_record {
	__u64 address;
	__u32 size;  /* a multiple of 8 */
	__u32 flags; /* enum window_flag */
};

/*
 * Followed by the kernel's addresses (leaf first), the tagged sections, and for each
 * window a bitmap of its absent pages and then its bytes.
 */
struct sample_record {
	struct sample_header head;
	__u16 kernel_depth;
	__u16 window_count;
	__u32 sections_size; /* including their headers */
	__u32 exec_id;
	__u32 type; /* an index in the sample types of a stored profile; BPF leaves it 0 */
	__u64 initial_sp;
	struct window_record windows[MAX_STACK_WINDOWS];
	__u64 registers[SAMPLED_REGISTER_COUNT]; /* the user's, in DWARF's numbering */
};

/* A window that starts inside a page can touch two more pages than it fills. */
#define WINDOW_BITMAP_SIZE(window_size) ((((window_size) / COPY_PAGE_SIZE + 2) / 64 + 1) * 8)

static_assert(sizeof(struct sample_record) == 432, "both sides must agree on the layout");
static_assert(sizeof(struct process_record) == 848, "both sides must agree on the layout");
