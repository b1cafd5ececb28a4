// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copies the other stacks that the thread's CFI has led to. See user/pipeline/linked_stacks.h. */
#pragma once

#include "lib/stack_extent.h"

enum { THREAD_STACK_WINDOW_SIZE = 32 << 10 };

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_LINKED_THREADS);
	__type(key, __u32); /* tid */
	__type(value, struct linked_stacks);
} linked_stacks SEC(".maps");

/* Returns the top of the thread's own stack if that is known to contain `address`, or else 0. */
static __always_inline __u64 find_known_stack_top(const struct sampled_task *sampled, __u64 address)
{
	const struct thread_state *thread = sampled->thread;
	__u64 main_top = sampled->task->mm->start_stack;

	if (main_top - address < MAX_MAIN_STACK_SIZE)
		return main_top;
	return address >= thread->stack_bottom && address < thread->stack_top ? thread->stack_top :
										0;
}

/*
 * Until user space has unwound a stack whose top is unknown, its CFI may lead back to the thread's
 * own, so the top of that is copied too.
 */
static __always_inline void add_thread_stack_window(const struct sampled_task *sampled)
{
	struct sample_record *record = &sampled->scratch->record;
	__u64 last = clamp_to_limit(record->window_count - 1, MAX_STACK_WINDOWS - 1);
	__u64 top = get_thread_stack_top(sampled) ?: sampled->task->mm->start_stack;

	if (record->windows[last].flags & WINDOW_TOP_UNKNOWN && last < MAX_STACK_WINDOWS - 1)
		add_stack_window(record, top - THREAD_STACK_WINDOW_SIZE, top, WINDOW_LINKED);
}

/* `sp` is the start of the last window that was added. */
static __always_inline void add_linked_windows(const struct sampled_task *sampled, __u64 sp)
{
	struct sample_record *record = &sampled->scratch->record;
	__u32 tid = sampled->thread->tid;
	const struct linked_stacks *linked = bpf_map_lookup_elem(&linked_stacks, &tid);

	if (!linked || linked->pid != sampled->thread->pid || linked->exec_id != record->exec_id)
		return;

	__u64 current_top = find_known_stack_top(sampled, sp);

	for (int i = 0; i < MAX_LINKED_STACKS && record->window_count < MAX_STACK_WINDOWS; i++) {
		const struct stack_range *range = &linked->ranges[i];
		__u64 top = find_known_stack_top(sampled, range->start);

		/* The live part of the stack that contains sp already has a window. */
		if (range->end && (!top || top != current_top))
			add_stack_window(record, range->start, top ?: range->end, WINDOW_LINKED);
	}
}
