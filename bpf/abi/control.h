/* The settings that user space passes to the BPF programs, and the state that it reads back. */
#pragma once

#include <linux/types.h>

#include "abi/go.h"
#include "abi/hotspot.h"
#include "abi/php.h"
#include "abi/python.h"
#include "abi/ruby.h"
#include "abi/v8.h"
#include "abi/waker.h"

enum { MAX_TARGET_CGROUPS = 8, KERNEL_NAME_SIZE = 512, PROCESS_RING_SIZE = 1 << 20 };

/* Runtime readers that are verified only once a process needs them. Each is a bit. */
enum optional_reader { READER_V8 = 1 << 0, READER_PHP = 1 << 1, READER_RUBY = 1 << 2 };

/* Fixed at loading, so the verifier drops the code that a recording does not use. */
struct capture_settings {
	__u64 sample_interval_ns; /* the minimum mean interval of event and wait samples */
	__u64 min_event_stride;	  /* 0: every event is sampled */
	__u32 cgroup_count;
	__u32 cgroup_hierarchy; /* of those, and of the paths in records; 0 is cgroup v2 */
	__u32 all_processes;
	__u32 has_roots; /* the `roots` map has entries */
	__u32 own_pid;
	__u32 records_waits;
	__u32 samples_clock;
	__u32 max_stack_size;
	__u32 ring_size;
	__u32 cpus_per_ring;
	__u32 rings_per_class;
	__u32 ring_class_count;	    /* in use */
	__u32 max_kernel_depth;	    /* 0 without kernel stacks */
	__u32 sampler_can_allocate; /* it never runs in an NMI or under a kernel lock */
	__u32 command_lines;
	__u32 optional_readers; /* enum optional_reader; objects are reloaded to add one */
};

/* Programs that can interrupt or block one another share no ring and no scratch memory. */
enum ring_class { RING_CLASS_EVENTS, RING_CLASS_WAITS, RING_CLASS_SWEEPS, RING_CLASS_COUNT };

/* The tail-called programs of the perf event sampler. */
enum sampler_stage { SAMPLER_STAGE_RUNTIMES, SAMPLER_STAGE_FINISH, SAMPLER_STAGE_COUNT };

#define SHARED_STATE_MAP ".data.shared"

/* The variables that all BPF objects share. User space maps them. */
struct shared_state {
	__u64 sampling_since_ns; /* 0 while sampling is off */
	__u64 clock_period_ns;	 /* the mean time between ticks on a CPU, over all its timers */
	__u64 target_cgroup_ids[MAX_TARGET_CGROUPS]; /* on_cgroup_create() updates these */
	__u64 pid_namespace;			     /* the kernel address of unspool's */
	__u32 pid_level;			     /* of that namespace */
	__u32 sweep_is_incomplete; /* the ring was full, so the sweep must be repeated */
	__u64 sweep_age_ns;	   /* a sweep skips shorter waits */
};

/* Why a thread is a target, apart from its cgroup. */
enum follow {
	FOLLOW_NONE,
	FOLLOW_THREAD,
	FOLLOW_PROCESS_TREE, /* and its threads and descendants */
	FOLLOW_FROM_EXEC,    /* the command, before it becomes FOLLOW_PROCESS_TREE */
};

/* A thread's state in lib/cpu_clock.h. */
struct thread_clock {
	__u32 group_size;      /* ticks that one sample stands for */
	__u32 remaining_ticks; /* of that group; 0 outside one */
	__u32 sampled_tick;    /* the value of remaining_ticks at which to sample */
	__u32 next_group_size; /* 0 unless the last sample was slow */
	__u64 dropped_ns;      /* weight of the ticks that the kernel dropped during that sample */
	/* At the last sample: */
	__u64 runtime_ns;
	__u64 sampling_since_ns;
};

/* Kept with each target thread. */
struct thread_state {
	__u32 follow; /* enum follow */
	__u32 pid;
	__u32 tid;
	__u32 exec_id;
	/* Exec clears the rest. */
	__u64 clone_sp; /* its initial sp; 0 on the main stack, or if it predates recording */
	/* The thread's own stack, if that is not the main one. */
	__u64 stack_bottom;
	__u64 stack_top;
	__u64 signal_frame_depth; /* where one was last found, below an alternate stack's top */
	__s64 go_tls_offset;	  /* where the search for its g ended; 0 before one */
	__u64 exec_switch_count;  /* arm64: 1 + its context switches at exec; 0 before one */
	__u64 is_not_python;	  /* according to its executable's name */
	struct thread_clock clock;
	__u64 running_since;	/* when it was scheduled in, or last sampled */
	__s64 unsampled_cpu_ns; /* its CPU time until then, less the weights of its samples */
	__u64 waiting_since;
	__u64 run_delay_ns;	 /* at that time */
	__u64 was_seen_woken;	 /* by a sweep, in this wait */
	__s64 unsampled_wait_ns; /* short waits that no sample stands for yet */
	struct wake wake;
	__u32 wait_flags;     /* enum sample_flag */
	__u32 swept_revision; /* of the settings with which a sweep last took its stack */
};

/* Per-process settings from user space. Inherited at fork, and invalidated by exec. */
struct process_settings {
	__u32 exec_id;
	__u32 unknown_stack_size; /* how much to copy of a stack whose top is unknown; 0: default */
	__u32 copies_leaf_code;
	__u32 has_linked_stacks; /* some thread has an entry in the linked_stacks map */
	__u64 revision;
	struct go_settings go;
	struct python_settings python;
	struct v8_settings v8;
	struct hotspot_settings hotspot;
	struct php_settings php;
	struct ruby_settings ruby;
};

static inline __u32 process_settings_get_optional_readers(const struct process_settings *process)
{
	return (process->v8.function_shared ? READER_V8 : 0) |
	       (process->php.current_frame ? READER_PHP : 0) |
	       (process->ruby.layout.control_frame_size ? READER_RUBY : 0);
}

/* Whether `process` has settings that only SAMPLER_STAGE_RUNTIMES reads. */
static inline bool process_settings_need_runtime_stage(const struct process_settings *process)
{
	return process->go.tls_offset || process->go.tls_offset_address ||
	       process->python.code_type || process->hotspot.code_size;
}

enum { DEFAULT_UNKNOWN_STACK_SIZE = 256 << 10 };

enum { MAX_LINKED_STACKS = 3, MAX_LINKED_THREADS = 1024 };

struct stack_range {
	__u64 start;
	__u64 end; /* 0 in an unused range */
};

/* The other stacks that a thread's CFI has led to, which are copied with each of its samples. */
struct linked_stacks {
	__u32 pid;
	__u32 exec_id;
	struct stack_range ranges[MAX_LINKED_STACKS];
};

struct rate {
	__u64 stride;
	__u64 last_ns;
	__u64 credit_ns;
};

/* A wait that has just ended, to be submitted when the thread resumes. */
struct pending_wait {
	__u64 weight; /* 0 if there is none */
	__u64 start_ns;
	__u64 runnable_weight; /* the part of `weight` after the wake, if the wake was seen */
	__u64 length_ns;       /* set if it was not */
	__u64 flags;	       /* enum sample_flag */
};

struct loss_count {
	__u64 count;
	__u64 weight;
};

/* Sums over the intervals between consecutive CPU samples of each thread. */
struct cpu_time_totals {
	__u64 runtime_ns; /* as the scheduler counts it */
	__u64 sampled_ns;
	__u64 sample_count;
};

/* One for each CPU. User space reads the counts, which only rise. */
struct cpu_state {
	__u64 taken;   /* on-CPU samples that passed the filter */
	__u64 outside; /* those of targets that have no pid in our namespace */
	struct loss_count lost[RING_CLASS_SWEEPS]; /* samples that left no record, by ring class */
	struct cpu_time_totals cpu_time;
	__s64 unsampled_event_count;
	__u64 last_event_ns;
	struct rate event_rate;
	struct rate wait_rate;
	struct pending_wait pending_wait;
	struct broadcast broadcast;
	__u64 is_in_timer;    /* a timer's callback is running */
	__u64 came_online_ns; /* user space sets it back to 0 */
	__u64 cache_line_padding[4];
};

struct kernel_name_request {
	__u64 address;
};
