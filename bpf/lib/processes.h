// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Follows targets over fork, exec, exit and moves between cgroups, and reports each. */
#pragma once

#include "lib/sample_scratch.h"
#include "lib/targets.h"

enum {
	SHORT_COMMAND_LINE_SIZE = 512,
	MAX_CGROUP_NAME_SIZE = 256,
	MAX_ANCESTORS = 4096,
	RECENT_PROGRAM_SLOTS = 256,
	RECENT_PROGRAM_TIMEOUT_NS = 1000000000,
};

/* Separate from the sample rings, so that samples cannot fill it and no NMI takes its lock. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PROCESS_RING_SIZE);
} process_ring SEC(".maps");

/* The pids and tids given to -p and -t. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32); /* enum follow */
} roots SEC(".maps");

/* The time of the first failed reservation; user space resets it to 0. */
__u64 process_record_lost_ns;

/* Set when a process with several threads has joined; user space then runs find_targets(). */
__u32 has_unregistered_threads;

/* Set by user space if it must enable uprobes in each new process without delay. */
__u32 are_forks_urgent;

__u64 recent_program_keys[RECENT_PROGRAM_SLOTS];
__u64 recent_program_times[RECENT_PROGRAM_SLOTS];

/* Only one search for targets runs at a time. */
struct process_record found_process;

/* Run once, by unspool itself, before anything is attached. */
SEC("syscall")
int store_pid_namespace(void *unused)
{
	const struct task_struct *task = (const void *)bpf_get_current_task();
	const struct pid *pid = BPF_CORE_READ(task, thread_pid);

	shared.pid_level = BPF_CORE_READ(pid, level);

	const struct upid *number = get_upid(pid, shared.pid_level);

	shared.pid_namespace = (__u64)BPF_CORE_READ(number, ns);
	return 0;
}

static __always_inline void *reserve_process_record(const __u64 size)
{
	void *record = bpf_ringbuf_reserve(&process_ring, size, 0);

	if (record)
		return record;
	__sync_val_compare_and_swap(&process_record_lost_ns, 0, bpf_ktime_get_boot_ns());
	return nullptr;
}

static __always_inline void submit_process_record(void *record, bool urgent)
{
	urgent |= bpf_ringbuf_query(&process_ring, BPF_RB_AVAIL_DATA) > PROCESS_RING_SIZE / 4;
	bpf_ringbuf_submit(record, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

struct cgroup_name_cursor {
	const struct cgroup *cgroup;
	struct process_record *record;
};

static long append_next_cgroup_name(__u32 depth, struct cgroup_name_cursor *cursor)
{
	struct process_record *record = cursor->record;
	const struct cgroup *cgroup = cursor->cgroup;
	__u64 used = record->cgroup_names_size;

	cursor->cgroup = get_parent_cgroup(cgroup);
	if (!cursor->cgroup || used > CGROUP_NAMES_SIZE - MAX_CGROUP_NAME_SIZE)
		return LOOP_BREAK;

	long size = bpf_probe_read_kernel_str(
		record->cgroup_names +
			clamp_to_limit(used, CGROUP_NAMES_SIZE - MAX_CGROUP_NAME_SIZE),
		MAX_CGROUP_NAME_SIZE, BPF_CORE_READ(cgroup, kn, name));

	if (size <= 0)
		return LOOP_BREAK;
	record->cgroup_names_size += size;
	return LOOP_CONTINUE;
}

/* Global, so that it is verified once however often it is called. */
__noinline int fill_process_record(struct process_record *record, __u64 task_address)
{
	const struct task_struct *task = (const void *)task_address;
	const struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct cgroup_name_cursor cursor = {.cgroup = get_task_cgroup(task), .record = record};

	if (!record)
		return 0;
	record->parent_pid = get_visible_pid(BPF_CORE_READ(task, real_parent));
	record->uid = BPF_CORE_READ(task, real_cred, uid.val);
	record->exec_id = BPF_CORE_READ(task, self_exec_id);
	record->start_ns = BPF_CORE_READ(leader, start_boottime);
	record->command_line_size = 0;
	record->cgroup_names_size = 0;
	bpf_core_read(record->comm, COMM_SIZE, &leader->comm);
	bpf_loop(MAX_CGROUP_DEPTH, append_next_cgroup_name, &cursor, 0);
	return 0;
}

static __always_inline void describe_process(struct process_record *record, enum record_kind kind,
					     struct task_struct *task,
					     const struct thread_state *thread)
{
	fill_header(&record->header, kind, thread);
	record->tid = thread->tid;
	fill_process_record(record, get_task_address(task));
}

/* A new executable is opened immediately: it may be deleted before the next poll. */
static __always_inline bool is_new_program(const struct file *file, __u64 now)
{
	const struct inode *inode = file->f_inode;
	__u64 key = (inode->i_ino ^ (__u64)inode->i_generation << 32) * 0x9e3779b97f4a7c15 +
		    inode->i_size + (__u64)BPF_CORE_READ(file, f_path.mnt);
	__u64 slot = clamp_to_limit(key * 0x9e3779b97f4a7c15 >> 56, RECENT_PROGRAM_SLOTS - 1);
	bool is_new = recent_program_keys[slot] != key ||
		      now - recent_program_times[slot] > RECENT_PROGRAM_TIMEOUT_NS;

	recent_program_keys[slot] = key;
	recent_program_times[slot] = now;
	return is_new;
}

static __always_inline void report_exec(struct task_struct *task, const struct thread_state *thread,
					bool is_new, __u64 size, const __u64 capacity)
{
	struct process_record *record = reserve_process_record(sizeof(*record) + capacity);

	if (!record)
		return;
	describe_process(record, RECORD_EXEC, task, thread);
	size = clamp_to_limit(size, capacity);
	if (!bpf_probe_read_user(record + 1, size, (void *)task->mm->arg_start))
		record->command_line_size = size;
	record->code_start = task->mm->start_code;
	record->code_size = task->mm->end_code - record->code_start;
	record->is_new_program = is_new;
	submit_process_record(record, is_new);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread_state *thread = find_thread_state(task);

	if (thread) {
		/* A sample can interrupt this, so the ids are never cleared. */
		__builtin_memset(&thread->clone_sp, 0,
				 sizeof(*thread) -
					 __builtin_offsetof(struct thread_state, clone_sp));
		identify_thread(thread, task);
		if (thread->follow == FOLLOW_FROM_EXEC)
			thread->follow = FOLLOW_PROCESS_TREE;
	}
	thread = register_target_thread(task);
	if (!thread || !thread->pid)
		return 0;
	arch_invalidate_thread_pointer(task, thread);

	bool is_new = is_new_program(task->mm->exe_file, bpf_ktime_get_boot_ns());
	__u64 size = settings.command_lines ? task->mm->arg_end - task->mm->arg_start : 0;

	if (size <= SHORT_COMMAND_LINE_SIZE)
		report_exec(task, thread, is_new, size, SHORT_COMMAND_LINE_SIZE);
	else if (size <= MAX_COMMAND_LINE_SIZE / 8)
		report_exec(task, thread, is_new, size, MAX_COMMAND_LINE_SIZE / 8);
	else
		report_exec(task, thread, is_new, size, MAX_COMMAND_LINE_SIZE);
	return 0;
}

/* Not sched_process_fork, which io_uring's and vhost's workers do not pass. */
SEC("tp_btf/task_newtask")
int on_fork(__u64 *arguments)
{
	struct task_struct *parent_task = bpf_get_current_task_btf();
	struct task_struct *task = (void *)arguments[0];
	const struct thread_state *parent = find_thread_state(parent_task);
	bool is_in_process_tree = parent && parent->follow == FOLLOW_PROCESS_TREE;

	if (!is_in_process_tree && !matches_scope_filter(task))
		return 0;

	struct thread_state *thread = add_thread(task);
	__u64 sp = arch_get_user_sp(task);

	if (!thread || !thread->pid)
		return 0;
	thread->follow = is_in_process_tree ? FOLLOW_PROCESS_TREE : FOLLOW_NONE;
	if (sp != arch_get_user_sp(parent_task)) {
		thread->clone_sp = sp;
	} else if (parent) {
		thread->clone_sp = parent->clone_sp;
		thread->stack_bottom = parent->stack_bottom;
		thread->stack_top = parent->stack_top;
	}
	thread->wait_flags = SAMPLE_WAIT_RUNNABLE; /* until it first runs */
	if (thread->pid != thread->tid)
		return 0;

	__u32 pid = thread->pid;
	__u32 parent_pid = get_visible_pid(parent_task);
	const struct process_settings *inherited =
		bpf_map_lookup_elem(&process_settings, &parent_pid);

	if (inherited)
		bpf_map_update_elem(&process_settings, &pid, inherited, BPF_ANY);
	else
		bpf_map_delete_elem(&process_settings, &pid);

	struct process_record *record = reserve_process_record(sizeof(*record));

	if (!record)
		return 0;
	describe_process(record, RECORD_FORK, task, thread);
	record->parent_pid =
		parent_pid; /* the source of its address space, even with CLONE_PARENT */
	submit_process_record(record, !parent || are_forks_urgent);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct thread_state *thread = find_thread_state(task);

	if (!thread || !thread->pid || task->signal->live.counter)
		return 0;

	struct record_header *record = reserve_process_record(sizeof(*record));
	__u32 pid = thread->pid;

	bpf_map_delete_elem(&process_settings, &pid);
	if (!record)
		return 0;
	fill_header(record, RECORD_EXIT, thread);
	submit_process_record(record, false);
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(__u64 *arguments)
{
	const struct cgroup *destination = (void *)arguments[0];
	struct task_struct *task = (void *)arguments[2];
	bool moves_all_threads = (__u8)arguments[3];

	if ((__u32)destination->root->hierarchy_id != settings.cgroup_hierarchy)
		return 0;

	/* A main thread that has exited stays behind when its process moves. */
	struct cgroup_name_cursor cursor = {.cgroup = (const void *)read_kernel_word(&destination)};
	const struct thread_state *thread =
		is_target_cgroup(cursor.cgroup) ? add_thread(task) : register_target_thread(task);

	if (!thread || !thread->pid)
		return 0;
	/* The tracepoint fires for the leader only, and BPF cannot get storage for its siblings. */
	if (settings.cgroup_count && !settings.all_processes && moves_all_threads &&
	    (task->signal->live.counter > 1 || task->flags & PF_EXITING))
		has_unregistered_threads = true;

	struct process_record *record = reserve_process_record(sizeof(*record));

	if (!record)
		return 0;
	describe_process(record, RECORD_JOIN, task, thread);
	record->cgroup_names_size = 0;
	cursor.record = record;
	bpf_loop(MAX_CGROUP_DEPTH, append_next_cgroup_name, &cursor, 0);
	submit_process_record(record, true);
	return 0;
}

struct root_search {
	const struct task_struct *task;
	__u64 found;
};

static long check_next_parent(__u32 depth, struct root_search *search)
{
	const struct task_struct *task = search->task;
	__u32 pid = get_visible_pid(task);
	const __u32 *follow = bpf_map_lookup_elem(&roots, &pid);

	if (follow && *follow == FOLLOW_PROCESS_TREE) {
		search->found = true;
		return LOOP_BREAK;
	}
	search->task = BPF_CORE_READ(task, real_parent);
	/* Stop at unspool, which may be a descendant of a target but is not one itself. */
	return pid && pid != settings.own_pid ? LOOP_CONTINUE : LOOP_BREAK;
}

static __always_inline enum follow get_follow_mode_from_roots(struct task_struct *task)
{
	struct root_search search = {.task = (void *)BPF_CORE_READ(task, group_leader)};
	__u32 tid = get_visible_tid(task);

	bpf_loop(MAX_ANCESTORS, check_next_parent, &search, 0);
	if (search.found)
		return FOLLOW_PROCESS_TREE;
	return bpf_map_lookup_elem(&roots, &tid) ? FOLLOW_THREAD : FOLLOW_NONE;
}

/* Set for the searches at the start; later, a root's pid may be another process's. */
__u32 marking_roots;

/* Marks the targets that already run, and writes a process_record for each of their processes. */
SEC("iter/task")
int find_targets(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || task->flags & PF_EXITING)
		return 0;
	if (settings.has_roots && marking_roots) {
		enum follow follow = get_follow_mode_from_roots(task);
		struct thread_state *marked = follow ? add_thread(task) : nullptr;

		if (marked)
			marked->follow = follow;
	}

	const struct thread_state *thread = register_target_thread(task);

	/* The main thread represents its process, unless it has exited or is not a target. */
	if (!thread || (thread->pid != thread->tid && thread->follow != FOLLOW_THREAD &&
			!(task->group_leader->flags & PF_EXITING)))
		return 0;
	describe_process(&found_process, RECORD_JOIN, task, thread);
	bpf_seq_write(context->meta->seq, &found_process, sizeof(found_process));
	return 0;
}
