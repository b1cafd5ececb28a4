// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Decides which memory is the live stack. */
#pragma once

#include "lib/sample_scratch.h"

enum {
	/* The default RLIMIT_STACK. A thread's stack can be mapped just below that range. */
	MAX_MAIN_STACK_SIZE = 8 << 20,
	/* A new thread may pop a few words that clone's caller left for it. */
	CLONE_SP_MARGIN = 64,
};

struct memory_area {
	__u64 start;
	__u64 end;
};

static long store_vma_bounds(struct task_struct *task, struct vm_area_struct *area,
			     struct memory_area *out)
{
	out->start = area->vm_start;
	out->end = area->vm_end;
	return 0;
}

/* Returns the top of the thread's stack, or 0 if it uses the main stack. */
static __always_inline __u64 get_thread_stack_top(const struct sampled_task *sampled)
{
	const struct thread_state *thread = sampled->thread;

	if (thread->clone_sp)
		return thread->clone_sp;
	/* Thread libraries put a thread's control block just above its stack. */
	return thread->tid != thread->pid ?
		       arch_get_thread_pointer(sampled->task, sampled->thread) :
		       0;
}

/* A fiber's stack has no known top, and its mapping may be the whole heap. */
static __always_inline void add_window_by_vma_lookup(const struct sampled_task *sampled, __u64 sp,
						     __u64 unknown_stack_size)
{
	struct thread_state *thread = sampled->thread;
	struct memory_area area = {.end = ~0ULL};
	__u64 top = get_thread_stack_top(sampled);
	/* As costly as copying 100 KB, and fails while the process changes its mappings. */
	bool found = !bpf_find_vma(sampled->task, sp, store_vma_bounds, &area, 0);
	__u32 flags = 0;

	if (top + CLONE_SP_MARGIN > sp && top <= area.end &&
	    (found || top + CLONE_SP_MARGIN - sp <= settings.max_stack_size)) {
		top = MIN(top + CLONE_SP_MARGIN, area.end);
		thread->stack_bottom = found ? area.start : sp;
		thread->stack_top = top;
	} else {
		top = MIN(sp + unknown_stack_size, area.end);
		flags = WINDOW_TOP_UNKNOWN | (top < area.end ? WINDOW_CAPPED : 0);
	}
	add_stack_window(&sampled->scratch->record, sp, top, flags);
}

static __always_inline void add_current_stack_window(const struct sampled_task *sampled, __u64 sp,
						     __u64 unknown_stack_size)
{
	const struct thread_state *thread = sampled->thread;
	__u64 main_top = sampled->task->mm->start_stack;

	/* When ld.so is the executable, it moves sp past its own arguments. */
	if (main_top + COPY_PAGE_SIZE - sp < MAX_MAIN_STACK_SIZE)
		add_stack_window(&sampled->scratch->record, sp, sp > main_top ? sp : main_top, 0);
	else if (sp >= thread->stack_bottom && sp <= thread->stack_top)
		add_stack_window(&sampled->scratch->record, sp, thread->stack_top, 0);
	else
		add_window_by_vma_lookup(sampled, sp, unknown_stack_size);
}

struct signal_frame_search {
	struct task_struct *remote;
	struct thread_state *thread;
	__u64 start; /* of the alternate stack */
	__u64 size;
	__u64 is_32_bit;
	__u64 sp;
};

/* Returns the sp saved in a signal frame `depth` bytes below the top, or 0 if there is none. */
static __always_inline __u64 read_signal_frame_sp(const struct signal_frame_search *search,
						  __u64 depth)
{
	__u64 address = search->start + search->size - depth;
	/* stack_t: the frame holds one that describes the alternate stack. */
	struct {
		__u64 start;
		__u64 flags;
		__u64 size;
	} saved_stack;
	__u64 sp = 0;

#ifdef ARCH_HAS_32_BIT_SIGNAL_FRAMES
	if (search->is_32_bit)
		return arch_read_32_bit_signal_frame_sp(search->remote, address);
#endif
	if (!read_user(search->remote, &saved_stack, sizeof(saved_stack), address) &&
	    saved_stack.start == search->start && saved_stack.size == search->size)
		read_user(search->remote, &sp, sizeof(sp), address + SIGNAL_STACK_T_TO_SP);
	return sp;
}

/* Iteration 0 tries the depth of the thread's previous signal frame. */
static long try_signal_frame_depth(__u32 iteration, struct signal_frame_search *search)
{
	struct thread_state *thread = search->thread;
	__u64 alignment = 16 >> (2 * search->is_32_bit);

	if (iteration)
		thread->signal_frame_depth =
			(search->start + search->size) % 16 + iteration * alignment;
	search->sp = read_signal_frame_sp(search, thread->signal_frame_depth);
	return search->sp || (iteration && thread->signal_frame_depth >=
						   MIN(search->size, SIGNAL_STACK_T_SEARCH_SIZE));
}

/*
 * The stack pointer of the code that a handler on the alternate stack interrupted, or 0. The frame
 * lies below the saved vector registers, whose size depends on the processor and the thread.
 */
static __always_inline __u64 find_interrupted_sp(const struct sampled_task *sampled, __u64 start,
						 __u64 size)
{
	struct signal_frame_search search = {sampled->remote,
					     sampled->thread,
					     start,
					     size,
					     sampled->scratch->record.head.flags / SAMPLE_32_BIT %
						     2,
					     0};

	bpf_loop(SIGNAL_STACK_T_SEARCH_SIZE / 4 + 1, try_signal_frame_depth, &search, 0);
	return search.sp;
}

/* Adds the alternate signal stack if `sp` is on it. Returns the sp on the normal stack, or 0. */
static __always_inline __u64 add_signal_window(const struct sampled_task *sampled, __u64 sp)
{
	__u64 start = sampled->task->sas_ss_sp;
	__u64 size = sampled->task->sas_ss_size;

	if (sp - start >= size)
		return sp;
	add_stack_window(&sampled->scratch->record, sp, start + size, 0);
	return find_interrupted_sp(sampled, start, size);
}
