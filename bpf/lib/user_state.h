// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The user-space part of a sample: registers, stack windows and runtime sections. */
#pragma once

#include "lib/annotations.h"
#include "lib/linked_stacks.h"
#include "lib/stack_extent.h"
#include "lib/uprobes.h"

const struct process_settings default_process_settings;

/* Exec replaces the memory first and the registers last. In between, they do not match. */
static __always_inline bool is_in_exec_transition(const struct sampled_task *sampled)
{
	struct task_struct *task = sampled->task;

	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): in libbpf's macro */
	return BPF_CORE_READ_BITFIELD(task, in_execve) &&
	       (!task->mm->start_code || (__u32)task->self_exec_id != sampled->thread->exec_id);
}

static __always_inline const struct process_settings *get_process_settings(
	const struct sampled_task *sampled)
{
	__u32 pid = sampled->thread->pid;
	const struct process_settings *found = bpf_map_lookup_elem(&process_settings, &pid);

	return found && found->exec_id == (__u32)sampled->task->self_exec_id ?
		       found :
		       &default_process_settings;
}

static __always_inline void capture_leaf_code(const struct sampled_task *sampled)
{
	struct sample_scratch *scratch = sampled->scratch;
	void *code = reserve_section(scratch, LEAF_CODE_SIZE);

	/* Under a uprobe, the pc is corrected only later. */
	if (code && !has_hit_uprobe(sampled->task) &&
	    !read_user(sampled->remote, code, LEAF_CODE_SIZE,
		       scratch->record.registers[PC_REGISTER] - LEAF_CODE_BEFORE))
		commit_section(
			scratch, code,
			(struct section_header){.type = SECTION_LEAF_CODE, .size = LEAF_CODE_SIZE});
}

static __always_inline void capture_runtime_input(const struct sampled_task *sampled)
{
	struct task_struct *task = sampled->task;

	sampled->scratch->runtime_input = (struct runtime_input){
		.thread_pointer = arch_get_thread_pointer(task, sampled->thread),
		.signal_stack_start = task->sas_ss_sp,
		.signal_stack_size = task->sas_ss_size,
		.code_start = task->mm->start_code,
		.executable_path = (const void *)&task->mm->exe_file->f_path,
	};
}

/* Captures what runtimes build on. Returns false if the thread has no user state. */
static __always_inline bool begin_user_state(const struct sampled_task *sampled)
{
	struct sample_scratch *scratch = sampled->scratch;
	struct sample_record *record = &scratch->record;
	struct task_struct *task = sampled->task;

	record->window_count = 0;
	record->sections_size = 0;
	record->exec_id = task->self_exec_id;
	if (task->flags & PF_EXITING)
		record->head.flags |= SAMPLE_EXITING;
	if (task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER) || !task->mm ||
	    sampled->is_in_entry_code)
		return false;
	if (is_in_exec_transition(sampled)) {
		record->head.flags |= SAMPLE_IN_EXEC;
		return false;
	}
	record->head.flags |= SAMPLE_HAS_USER_STATE |
			      arch_read_registers(task, &scratch->saved, record->registers);
	record->head.system_call = arch_get_system_call(task, &scratch->saved);
	record->initial_sp = sampled->thread->clone_sp ?: task->mm->start_stack;
	scratch->process = *get_process_settings(sampled);
	record->head.flags |= clamp_to_limit(scratch->process.revision, 1) * SAMPLE_HAD_SETTINGS;
	scratch->uncovered_sp = add_signal_window(sampled, record->registers[SP_REGISTER]);
	if (scratch->process.copies_leaf_code)
		capture_leaf_code(sampled);
	capture_annotations(sampled);
	capture_runtime_input(sampled);
	return true;
}

/* Adds windows for the stacks that no runtime has covered. */
static __always_inline void finish_user_state(const struct sampled_task *sampled)
{
	const struct process_settings *process = &sampled->scratch->process;
	__u64 sp = sampled->scratch->uncovered_sp;

	if (!(sampled->scratch->record.head.flags & SAMPLE_HAS_USER_STATE))
		return;
	if (sp)
		add_current_stack_window(sampled, sp,
					 process->unknown_stack_size ?: DEFAULT_UNKNOWN_STACK_SIZE);
	if (process->has_linked_stacks)
		add_linked_windows(sampled, sp);
	else if (sp && !process->unknown_stack_size)
		add_thread_stack_window(sampled);
}
