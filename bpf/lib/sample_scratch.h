// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Scratch memory for the sample under construction. */
#pragma once

#include "arch.h"

/* The progress of lib/uprobes.h through one window. */
struct uprobe_repair {
	__u64 trampoline;
	__u64 first_instance; /* address of a struct return_instance; 0 if there is none */
	__u64 next_instance;
	__u64 return_address; /* of the current instance */
	__u64 window_start;
	__u64 address; /* of the next stack word to examine */
	__u64 end;
	__u64 word;
};

/* The kernel state that runtimes need, so that their object has no CO-RE relocations. */
struct runtime_input {
	__u64 thread_pointer;
	__u64 signal_stack_start;
	__u64 signal_stack_size;
	__u64 code_start;		    /* of the executable */
	const void *const *executable_path; /* a struct path: a mount, then a dentry */
};

/*
 * Loops keep their state here and not on the stack: the verifier does not track a map's content, so
 * all iterations have the same verifier state.
 */
struct sample_scratch {
	struct sample_record record;
	__u64 kernel_stack[MAX_KERNEL_DEPTH + 1];
	struct thread_state temporary_thread; /* of a target that has no task storage yet */
	struct saved_registers saved;
	struct {
		__u64 address;
		__u64 end;
		__u64 by_page_until;
		__u64 first_page;
		__u32 offset; /* in the record */
		__u32 has_holes;
		__u64 absent[WINDOW_BITMAP_SIZE(MAX_STACK_SIZE) / 8];
		__u8 page_buffer[COPY_PAGE_SIZE];
	} copy;
	struct uprobe_repair uprobes;
	/* begin_user_state() sets these three. */
	struct process_settings process;
	struct runtime_input runtime_input;
	__u64 uncovered_sp; /* on a stack that has no window yet; 0 if there is none */
	__u8 sections[MAX_SECTIONS_SIZE];
};

/* An entry for each CPU and ring class in use. A per-CPU map would limit the value to 32 KiB. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sample_scratch);
} sample_scratches SEC(".maps");

/* The thread that is being sampled. */
struct sampled_task {
	struct task_struct *task;
	struct task_struct *remote; /* for read_user() */
	struct thread_state *thread;
	struct sample_scratch *scratch;
	bool is_in_entry_code; /* an NMI came before its user registers were saved */
};

static __always_inline struct sample_scratch *get_scratch(enum ring_class ring_class)
{
	__u32 index = bpf_get_smp_processor_id() * settings.ring_class_count + ring_class;

	return bpf_map_lookup_elem(&sample_scratches, &index);
}

static __always_inline void fill_header(struct record_header *header, enum record_kind kind,
					const struct thread_state *thread)
{
	header->kind = kind;
	header->cpu = bpf_get_smp_processor_id();
	header->pid = thread->pid;
	header->time_ns = bpf_ktime_get_boot_ns();
}

static __always_inline void capture_header(const struct sampled_task *sampled, __u64 weight,
					   __u32 flags)
{
	struct sample_record *record = &sampled->scratch->record;

	fill_header(&record->head.header, RECORD_SAMPLE, sampled->thread);
	record->head.weight = weight;
	record->head.tid = sampled->thread->tid;
	record->head.flags = flags;
	record->head.runnable_share = 0;
	record->head.system_call = -1;
	bpf_probe_read_kernel(record->head.comm, COMM_SIZE, sampled->task->comm);
	record->kernel_depth = 0;
}

/* context is the program's, and is not used for a remote thread. */
static __always_inline void capture_kernel_stack(const struct sampled_task *sampled, void *context)
{
	struct sample_scratch *scratch = sampled->scratch;

	if (!settings.max_kernel_depth)
		return;

	__u32 capacity = settings.max_kernel_depth * 8;
	long size = !sampled->remote ?
			    bpf_get_stack(context, scratch->kernel_stack, capacity, 0) :
			    bpf_get_task_stack(sampled->task, scratch->kernel_stack, capacity, 0);

	/* The kernel does not report truncation, so a stack that fills the limit counts as such. */
	scratch->kernel_stack[settings.max_kernel_depth] = KERNEL_FRAMES_OMITTED;
	scratch->record.kernel_depth = size > 0 ? (__u64)size / 8 + (size == capacity) : 0;
	if (size == capacity)
		scratch->record.head.flags |= SAMPLE_KERNEL_STACK_TRUNCATED;
}

/*
 * Adds a window from `sp` to `top`, capped at settings.max_stack_size. Global, so that it is
 * verified only once.
 */
__noinline int add_stack_window(struct sample_record *record, __u64 sp, __u64 top, __u32 flags)
{
	if (!record)
		return 0;

	__u64 index = clamp_to_limit(record->window_count, MAX_STACK_WINDOWS - 1);
	struct window_record *window = &record->windows[index];

	window->address = (sp - RED_ZONE_SIZE) & ~7ULL;

	__u64 size = (top - window->address + 7) & ~7ULL;

	window->size = MIN(size, settings.max_stack_size);
	window->flags = flags | (size > settings.max_stack_size ? WINDOW_CAPPED : 0);
	record->window_count = index + 1;
	return 0;
}
