// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Helpers for SEC("uprobe") programs that a probe_set attaches. */
#pragma once

#include "abi/probe.h"
#include "lib/targets.h"
#include "probe_arch.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_PROBE_ARGUMENT_LISTS);
	__type(key, __u32);
	__type(value, struct probe_argument_list);
} probe_arguments SEC(".maps");

/*
 * A uprobe program can be preempted by another thread's, and interrupted by the CPU sampler, so it
 * cannot use get_scratch(). User space sets PROBE_SCRATCHES_PER_CPU entries for each possible CPU.
 */
struct probe_scratch {
	struct sample_scratch scratch;
	__u64 is_in_use;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct probe_scratch);
} probe_scratches SEC(".maps");

/* Returns nullptr if all the scratches of this CPU are in use. */
static __always_inline struct sample_scratch *acquire_probe_scratch(void)
{
	__u32 first_index = bpf_get_smp_processor_id() * PROBE_SCRATCHES_PER_CPU;

	for (__u32 i = 0; i < PROBE_SCRATCHES_PER_CPU; i++) {
		__u32 index = first_index + i;
		struct probe_scratch *entry = bpf_map_lookup_elem(&probe_scratches, &index);

		if (entry && !__sync_lock_test_and_set(&entry->is_in_use, 1))
			return &entry->scratch;
	}
	return nullptr;
}

static __always_inline void release_probe_scratch(struct sample_scratch *scratch)
{
	__sync_lock_test_and_set(&((struct probe_scratch *)scratch)->is_in_use, 0);
}

/* Returns nullptr if `task` is not a target, or sampling is off. */
static __always_inline struct thread_state *get_probed_thread(struct task_struct *task)
{
	struct thread_state *thread =
		shared.sampling_since_ns ? register_target_thread(task) : nullptr;

	return thread && thread->pid ? thread : nullptr;
}

static __always_inline union probe_cookie get_probe_cookie(void *context)
{
	return (union probe_cookie){.value = bpf_get_attach_cookie(context)};
}

static __always_inline __u16 get_probe_tag(void *context)
{
	return get_probe_cookie(context).tag;
}

/* In a PROBE_URETPROBE program. */
static __always_inline __u64 get_probe_return_value(const struct saved_registers *context)
{
	return arch_get_return_value(context);
}

static __always_inline __u64 read_probe_register(const void *context, __u8 word_index)
{
	return word_index == PROBE_NO_REGISTER ? 0 : read_kernel_word(context + 8 * word_index);
}

/* Reads argument `index` of the USDT probe or function. Returns false if it is unreadable. */
static __always_inline bool read_probe_argument(void *context, const __u32 index, __u64 *out)
{
	__u32 list_index = get_probe_cookie(context).argument_list_index;
	const struct probe_argument_list *list = bpf_map_lookup_elem(&probe_arguments, &list_index);

	*out = 0;
	if (!list || list->arguments[index].kind == PROBE_ARGUMENT_UNREADABLE)
		return false;

	const struct probe_argument *argument = &list->arguments[index];
	__u64 value =
		read_probe_register(context, argument->base_register) +
		(read_probe_register(context, argument->index_register) << argument->index_shift) +
		argument->displacement;
	__u32 unused_bits = 64 - 8 * argument->size;

	if (argument->kind == PROBE_ARGUMENT_MEMORY &&
	    bpf_probe_read_user(&value, clamp_to_limit(argument->size, 8), (void *)value))
		return false;
	value <<= unused_bits;
	*out = argument->is_signed ? (__u64)((__s64)value >> unused_bits) : value >> unused_bits;
	return true;
}
