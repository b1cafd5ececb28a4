// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The state that is stored when a thread starts to wait. */
#pragma once

#include "lib/common.h"

/* Values of thread_state.waiting_since, which is otherwise a time with its lowest bit clear. */
enum { NOT_WAITING = 0, WAIT_WAS_SWEPT = 1 };

/* Returns the time that `task` has spent on a run queue, or 0 without CONFIG_SCHED_INFO. */
static __always_inline __u64 get_run_delay(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info) ? task->sched_info.run_delay : 0;
}

static __always_inline __u32 get_wait_state_flags(struct task_struct *task)
{
	__u32 state = task->__state;

	if (!state)
		return SAMPLE_WAIT_RUNNABLE;
	if (state & (__TASK_STOPPED | __TASK_TRACED))
		return SAMPLE_WAIT_STOPPED;
	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): in libbpf's macro */
	if (BPF_CORE_READ_BITFIELD(task, in_iowait))
		return SAMPLE_WAIT_FOR_IO;
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ?
		       SAMPLE_WAIT_UNINTERRUPTIBLE :
		       0;
}

static __always_inline void count_cpu_time(struct thread_state *thread, __u64 now)
{
	if (thread->running_since && shared.sampling_since_ns)
		thread->unsampled_cpu_ns +=
			now - MAX(thread->running_since, shared.sampling_since_ns);
	thread->running_since = now;
}

static __always_inline void begin_wait(struct thread_state *thread, struct task_struct *task,
				       bool is_runnable, __u64 now)
{
	thread->wait_flags = is_runnable ? SAMPLE_WAIT_RUNNABLE : get_wait_state_flags(task);
	thread->was_seen_woken = false;
	thread->wake = (struct wake){};
	thread->run_delay_ns = get_run_delay(task);
	thread->waiting_since = now & ~(__u64)WAIT_WAS_SWEPT;
}
