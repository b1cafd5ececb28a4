// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Settings and helpers that all the programs use. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi/control.h"
#include "abi/record.h"
#include "kernel_types.h"

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Return values of a bpf_loop() callback. */
enum { LOOP_CONTINUE, LOOP_BREAK };

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct capture_settings settings;
struct shared_state shared SEC(SHARED_STATE_MAP);

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread_state);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32); /* pid */
	__type(value, struct process_settings);
} process_settings SEC(".maps");

static __always_inline struct thread_state *find_thread_state(struct task_struct *task)
{
	return bpf_task_storage_get(&threads, task, nullptr, 0);
}

static __always_inline __u64 read_kernel_word(const void *address)
{
	__u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), address);
	return word;
}

/* `remote` is nullptr for the current task; only a sleepable program may name another. */
static __always_inline long read_user(struct task_struct *remote, void *out, __u32 size,
				      __u64 address)
{
	if (remote)
		return bpf_copy_from_user_task(out, size, (void *)address, remote, 0);
	return bpf_probe_read_user(out, size, (void *)address);
}

/* Returns MIN(value, limit). Assembly, so that the verifier sees the bound on the result. */
static __always_inline __u64 clamp_to_limit(__u64 value, const __u64 limit)
{
	asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "i"(limit));
	return value;
}
