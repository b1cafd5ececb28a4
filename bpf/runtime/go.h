// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Finds the stacks of a thread that runs Go. Its g, m and g0 are identified by their mutual
 * pointers, so even a program's first sample needs no settings from user space.
 */
#pragma once

#include "go_arch.h"
#include "lib/sections.h"
#include "runtime/go_labels.h"

enum {
	/* Go gives its threads a signal stack of this size, unless C code has given them one. */
	GO_SIGNAL_STACK_SIZE = 32768,
	GO_SEARCHED_SLOTS = 1024,
	GO_MAX_SYSTEM_STACK_SIZE = 32768,
};

/*
 * The prefixes of runtime.g and runtime.m. Go 1.25 removed a word from gobuf, which both embed. In
 * a two-element field, index 0 is for Go 1.25 and later, and index 1 for earlier versions.
 */
struct go_g {
	__u64 bottom, top;
	__u64 unused[4];
	__u64 m;
	__u64 sp, pc;
	__u64 unused_2[2];
	__u64 link[2];
};

struct go_m {
	__u64 g0;
	__u64 unused[7];
	__u64 thread_id; /* before Go 1.25, a word that only 32-bit ARM ever sets */
	__u64 unused_2[14];
	__u64 curg[2];
};

struct go_thread {
	struct go_g g;
	struct go_g g0;
	struct go_m m;
	__u64 current; /* the address of the running g */
	__u64 slot;    /* the TLS slot that `current` was read from */
	__u64 is_found;
	__u64 word;
	struct go_label_copy labels;
};

struct go_search {
	struct task_struct *remote;
	struct go_thread *thread;
};

/* A failed read leaves zeros. */
static __always_inline __u64 go_read_word(struct task_struct *remote, struct go_thread *thread,
					  __u64 address)
{
	read_user(remote, &thread->word, sizeof(thread->word), address);
	return thread->word;
}

/* Stops if thread->current is a g with a consistent m and g0. Otherwise loads the next slot. */
static long go_try_candidate(__u32 iteration, struct go_search *search)
{
	struct go_thread *thread = search->thread;
	struct task_struct *remote = search->remote;

	if (thread->current >= COPY_PAGE_SIZE &&
	    !read_user(remote, &thread->g, sizeof(thread->g), thread->current) &&
	    !read_user(remote, &thread->m, sizeof(thread->m), thread->g.m) &&
	    !read_user(remote, &thread->g0, sizeof(thread->g0), thread->m.g0) &&
	    thread->g0.m == thread->g.m && thread->g0.bottom < thread->g0.top) {
		thread->is_found = true;
		return LOOP_BREAK;
	}
	thread->slot += GO_TLS_STEP;
	thread->current = go_read_word(remote, thread, thread->slot);
	return LOOP_CONTINUE;
}

/* Without settings, thread-local storage is searched once, in case C code moved g's slot. */
static __always_inline bool go_find_thread(const struct sampled_task *sampled,
					   const struct go_settings *go, struct go_thread *thread)
{
	struct go_search search = {sampled->remote, thread};
	struct thread_state *state = sampled->thread;
	__u64 base = sampled->scratch->runtime_input.thread_pointer;
	__u64 tls_offset = go->tls_offset ?: state->go_tls_offset;

	if (go->tls_offset_address)
		tls_offset = go_read_word(sampled->remote, thread, go->tls_offset_address);
	thread->slot = base + (tls_offset ?: GO_DEFAULT_TLS_OFFSET);
	thread->current = base ? go_read_word(sampled->remote, thread, thread->slot) : 0;
	thread->is_found = false;
	/* Without cgo, arm64 has g in a register, and under the signal stack while in the vDSO. */
	if (GO_G_REGISTER != 0 && !thread->current)
		thread->current =
			go_read_word(sampled->remote, thread, sampled->scratch->runtime_input.signal_stack_start) ?:
				sampled->scratch->record.registers[GO_G_REGISTER];
	bpf_loop(tls_offset || !base ? 1 : GO_SEARCHED_SLOTS, go_try_candidate, &search, 0);
	if (!tls_offset && thread->slot != base + GO_DEFAULT_TLS_OFFSET)
		state->go_tls_offset = thread->slot - base;
	return thread->is_found;
}

static __always_inline bool go_stack_contains(const struct go_g *g, __u64 address)
{
	return address - g->bottom < g->top - g->bottom;
}

/* A call of the vDSO leaves the goroutine's stack unsuspended, with its sp in a saved register. */
static __always_inline __u64 go_get_vdso_caller_sp(const struct sampled_task *sampled,
						   struct go_thread *thread)
{
	const __u64 *registers = sampled->scratch->record.registers;

	if (go_stack_contains(&thread->g, registers[GO_VDSO_SP_REGISTER]))
		return registers[GO_VDSO_SP_REGISTER];
	return go_read_word(sampled->remote, thread, registers[GO_FP_REGISTER]);
}

/*
 * A goroutine is also current just before the thread returns to its stack. Either sp may be stale,
 * so the lower one is used. An sp outside the stack yields an offset past the stack's end.
 */
static __always_inline __u64 go_get_current_goroutine_sp(const struct sampled_task *sampled,
							 struct go_thread *thread)
{
	const struct go_g *g = &thread->g;
	__u64 vdso_caller_sp = go_get_vdso_caller_sp(sampled, thread);

	return g->bottom + MIN(vdso_caller_sp - g->bottom, g->sp - g->bottom);
}

static __always_inline void go_add_goroutine(const struct sampled_task *sampled,
					     struct go_thread *thread, __u64 sp, bool is_current,
					     struct go_stacks *out)
{
	const struct go_g *g = &thread->g;

	out->bottom = g->bottom;
	out->top = g->top;
	out->sp = g->sp;
	out->pc = g->pc;
	out->link = thread->m.thread_id ? g->link[0] : g->link[1];
	if (!go_stack_contains(g, sp))
		sp = is_current ? go_get_current_goroutine_sp(sampled, thread) : g->sp;
	if (!go_stack_contains(g, sp))
		sp = g->top - MIN(g->top - g->bottom, settings.max_stack_size - RED_ZONE_SIZE);
	add_stack_window(&sampled->scratch->record, sp, g->top, 0);
}

/*
 * Adds windows for the stacks that Go allocated. Returns the sp on any other stack, for which the
 * caller must add a window, or 0.
 */
static __always_inline __u64 add_go_windows(const struct sampled_task *sampled,
					    const struct go_settings *go, __u64 sp)
{
	struct sample_scratch *scratch = sampled->scratch;
	/* The stack is copied later, so that buffer is free. */
	struct go_thread *thread = (void *)scratch->copy.page_buffer;

	if (scratch->runtime_input.signal_stack_size != GO_SIGNAL_STACK_SIZE &&
	    !(go->tls_offset | go->tls_offset_address))
		return sp;
	if (!sp || !go_find_thread(sampled, go, thread))
		return sp;

	struct go_stacks *stacks = reserve_section(scratch, sizeof(*stacks));

	if (!stacks)
		return sp;

	__u64 goroutine = thread->m.thread_id ? thread->m.curg[0] : thread->m.curg[1];
	const struct go_g *g0 = &thread->g0;
	/* Only a system stack that Go did not allocate can hold C code that called into Go. */
	bool is_allocated_by_go = (g0->bottom | g0->top) % COPY_PAGE_SIZE == 0 &&
				  g0->top - g0->bottom <= GO_MAX_SYSTEM_STACK_SIZE;

	*stacks = (struct go_stacks){.system_sp = g0->sp};
	commit_section(scratch, stacks,
		       (struct section_header){.type = SECTION_GO, .size = sizeof(*stacks)});
	if (goroutine && !read_user(sampled->remote, &thread->g, sizeof(thread->g), goroutine) &&
	    thread->g.m == g0->m) {
		go_add_goroutine(sampled, thread, sp, goroutine == thread->current, stacks);
		if (go->labels_offset)
			capture_go_labels(sampled, go, goroutine, &thread->labels);
		if (go_stack_contains(&thread->g, sp))
			return is_allocated_by_go ? 0 : g0->sp;
	}
	if (!is_allocated_by_go || !go_stack_contains(g0, sp))
		return sp;
	add_stack_window(&scratch->record, sp, g0->top, 0);
	return 0;
}
