// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Identifies what ends a wait, at the sched_waking tracepoint. */
#pragma once

#include "lib/targets.h"
#include "system_calls.h"

enum {
	/* The wakes of one broadcast that each get a stack, before the rest share the last one. */
	BROADCAST_MIN_WAKES = 8,
	BROADCAST_MAX_GAP_NS = 100000,
};

/*
 * In an interrupt, the current task is unrelated to the wake. The preempt count would show that,
 * but BPF can read it only with CONFIG_KALLSYMS_ALL. So this uses two other facts: an interrupt of
 * kernel code, like a softirq, runs on a stack of its own, and an interrupt of user code is not in
 * a system call. `context` is the program's, which is on the kernel stack in use.
 */
static __always_inline bool is_in_interrupt(const void *context, struct task_struct *task)
{
	const struct saved_registers *registers = (void *)bpf_task_pt_regs(task);
	__u64 stack_start = (__u64)BPF_CORE_READ(task, stack);

	if (!task->pid ||
	    read_kernel_word(&context) - stack_start >= read_kernel_word(&registers) - stack_start)
		return true;
	return !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER | PF_EXITING)) &&
	       !arch_is_in_system_call(task);
}

/* Sets waker->thread if the result is WAKER_THREAD. */
static __always_inline enum waker_kind identify_waker(const void *context,
						      const struct cpu_state *cpu,
						      struct sampled_task *waker)
{
	if (cpu->is_in_timer)
		return WAKER_TIMER;
	if (is_in_interrupt(context, waker->task))
		return WAKER_INTERRUPT;
	/* on_resume() has released the mmap lock. Its scratch memory is in use. */
	if (cpu->pending_wait.weight)
		return WAKER_UNKNOWN;
	waker->thread = find_recorded_thread(waker->task);
	if (waker->thread)
		return WAKER_THREAD;
	return waker->task->flags & PF_KTHREAD ? WAKER_KERNEL_THREAD : WAKER_OTHER_PROCESS;
}

/*
 * One system call can wake thousands of threads, and a stack for each would fill the ring. Nothing
 * marks a call's end, so a run of wakes in quick succession with identical user registers counts as
 * one call. Returns the position of this wake in its run, from 1.
 */
static __always_inline __u64 count_broadcast_wake(const struct sampled_task *waker,
						  struct broadcast *broadcast, __u64 now)
{
	struct saved_registers *saved = &waker->scratch->saved;
	__u64 hash = waker->thread->tid;

	bpf_probe_read_kernel(saved, sizeof(*saved), (void *)bpf_task_pt_regs(waker->task));
	for (__u32 i = 0; i < sizeof(*saved) / sizeof(hash); i++)
		hash = (hash ^ ((__u64 *)saved)[i]) * 0x9e3779b97f4a7c15ULL;
	if (hash != broadcast->register_hash ||
	    now - broadcast->last_wake_ns > BROADCAST_MAX_GAP_NS)
		broadcast->wake_count = 0;
	broadcast->register_hash = hash;
	broadcast->last_wake_ns = now;
	return ++broadcast->wake_count;
}
