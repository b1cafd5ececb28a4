// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Which threads are recorded, and what their ids are in unspool's pid namespace. */
#pragma once

#include "lib/sample_scratch.h"
#include "lib/wait_state.h"

enum { MAX_HIERARCHIES = 32, MAX_CGROUP_DEPTH = 256 };

static __always_inline const struct upid *get_upid(const struct pid *pid, __u32 level)
{
	return (const void *)__builtin_preserve_access_index(&pid->numbers[0]) +
	       level * bpf_core_type_size(struct upid);
}

/* Returns the tid in unspool's pid namespace, or 0. Global, so that it is verified only once. */
__noinline int translate_tid(__u64 task_address)
{
	const struct task_struct *task = (const void *)task_address;

	if (!shared.pid_level)
		return BPF_CORE_READ(task, pid);

	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const struct upid *number = get_upid(pid, shared.pid_level);

	if (BPF_CORE_READ(pid, level) < shared.pid_level ||
	    (__u64)BPF_CORE_READ(number, ns) != shared.pid_namespace)
		return 0;
	return BPF_CORE_READ(number, nr);
}

/* Converts `task` to a scalar, because a global function cannot take a BTF pointer. */
static __always_inline __u64 get_task_address(const struct task_struct *task)
{
	return read_kernel_word(&task);
}

static __always_inline __u32 get_visible_tid(const struct task_struct *task)
{
	return translate_tid(get_task_address(task));
}

static __always_inline __u32 get_visible_pid(const struct task_struct *task)
{
	return translate_tid((__u64)BPF_CORE_READ(task, group_leader));
}

static __always_inline const struct cgroup *get_task_cgroup(const struct task_struct *task)
{
	const struct css_set *set = BPF_CORE_READ(task, cgroups);

	if (!settings.cgroup_hierarchy)
		return BPF_CORE_READ(set, dfl_cgrp);

	const struct list_head *head = __builtin_preserve_access_index(&set->cgrp_links);
	const struct list_head *position = (void *)read_kernel_word(&head->next);

	for (int i = 0; i < MAX_HIERARCHIES && position != head; i++) {
		const struct cgrp_cset_link *link =
			(const void *)position -
			bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		const struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

		if ((__u32)BPF_CORE_READ(cgroup, root, hierarchy_id) == settings.cgroup_hierarchy)
			return cgroup;
		position = (void *)read_kernel_word(&position->next);
	}
	return nullptr;
}

static __always_inline const struct cgroup *get_parent_cgroup(const struct cgroup *cgroup)
{
	return (const struct cgroup *)BPF_CORE_READ(cgroup, self.parent);
}

struct ancestor_search {
	const struct cgroup *cgroup;
	__u64 found;
};

static long check_next_ancestor(__u32 depth, struct ancestor_search *search)
{
	const struct cgroup *cgroup = search->cgroup;
	__u64 id = BPF_CORE_READ(cgroup, kn, id);

#pragma nounroll
	for (__u32 i = 0; i < MAX_TARGET_CGROUPS && i < settings.cgroup_count; i++) {
		if (id == shared.target_cgroup_ids[i]) {
			search->found = true;
			return LOOP_BREAK;
		}
	}
	search->cgroup = get_parent_cgroup(cgroup);
	return search->cgroup ? LOOP_CONTINUE : LOOP_BREAK;
}

static __always_inline bool is_target_cgroup(const struct cgroup *cgroup)
{
	struct ancestor_search search = {.cgroup = cgroup};

	bpf_loop(MAX_CGROUP_DEPTH, check_next_ancestor, &search, 0);
	return search.found;
}

/* Whether `task` matches -a or --cgroup, regardless of its ancestors. */
static __always_inline bool matches_scope_filter(const struct task_struct *task)
{
	if (settings.all_processes || !settings.cgroup_count)
		return settings.all_processes;
	return is_target_cgroup(get_task_cgroup(task));
}

static __always_inline void identify_thread(struct thread_state *thread, struct task_struct *task)
{
	thread->pid = get_visible_pid(task);
	thread->tid = get_visible_tid(task);
	thread->exec_id = task->self_exec_id;
}

static __always_inline struct thread_state *add_thread(struct task_struct *task)
{
	struct thread_state *thread =
		bpf_task_storage_get(&threads, task, nullptr, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!thread)
		return nullptr;
	if (!thread->tid)
		identify_thread(thread, task);
	if (settings.records_waits && !thread->waiting_since && !thread->running_since &&
	    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): in libbpf's macro */
	    !BPF_CORE_READ_BITFIELD(task, on_cpu))
		begin_wait(thread, task, false, bpf_ktime_get_boot_ns());
	return thread;
}

static __always_inline bool is_followed(const struct thread_state *thread)
{
	return thread->follow == FOLLOW_THREAD || thread->follow == FOLLOW_PROCESS_TREE;
}

static __always_inline struct thread_state *find_followed_thread(struct task_struct *task)
{
	struct thread_state *thread = find_thread_state(task);

	return thread && is_followed(thread) ? thread : nullptr;
}

/* Returns nullptr unless task is a target. May allocate its storage. */
static __always_inline struct thread_state *register_target_thread(struct task_struct *task)
{
	if (matches_scope_filter(task))
		return task->pid ? add_thread(task) : nullptr; /* pid 0 is a CPU's idle task */
	return find_followed_thread(task);
}

/*
 * register_target_thread() for a sampler. Allocating in an NMI, or at an event inside the scheduler
 * or the allocator, can deadlock. There, a target without task storage gets a temporary state for
 * one sample.
 */
static __always_inline struct thread_state *get_sampler_thread_state(struct task_struct *task)
{
	if (settings.sampler_can_allocate)
		return register_target_thread(task);
	if (!task->pid || !matches_scope_filter(task))
		return find_followed_thread(task);

	struct thread_state *thread = find_thread_state(task);

	if (thread && thread->tid)
		return thread;

	struct sample_scratch *scratch = get_scratch(RING_CLASS_EVENTS);

	if (!scratch)
		return nullptr;
	scratch->temporary_thread = (struct thread_state){};
	identify_thread(&scratch->temporary_thread, task);
	return &scratch->temporary_thread;
}

/* The variant for the scheduler, whose locks forbid allocation. Must be fast for non-targets. */
static __always_inline struct thread_state *find_recorded_thread(struct task_struct *task)
{
	struct thread_state *thread = find_thread_state(task);

	if (!thread || !thread->pid)
		return nullptr;
	if (is_followed(thread) || matches_scope_filter(task))
		return thread;
	/* It has left the target cgroup. If it returns, the time outside must not be counted. */
	thread->waiting_since = NOT_WAITING;
	thread->running_since = 0;
	return nullptr;
}
