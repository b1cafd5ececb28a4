// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The perf event sampler is a chain of tail calls, so that the runtime stage can be loaded
 * separately, later, or never. The stages pass the sample on in scratch memory.
 */
#pragma once

#include "lib/sample_scratch.h"

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, SAMPLER_STAGE_COUNT);
	__type(key, __u32); /* enum sampler_stage */
	__type(value, __u32);
} sampler_stages SEC(".maps");

/* struct bpf_perf_event_data. The verifier allows only whole-word reads of the registers. */
struct perf_context {
	struct saved_registers registers;
	__u64 period;
};

/* Sets `out` to the thread that the first stage selected. Returns false if a lookup fails. */
static __always_inline bool restore_sampled_task(struct sampled_task *out)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sample_scratch *scratch = get_scratch(RING_CLASS_EVENTS);
	struct thread_state *thread = find_thread_state(task);

	if (!scratch)
		return false;
	if (!settings.sampler_can_allocate && (!thread || !thread->tid))
		thread = &scratch->temporary_thread;
	*out = (struct sampled_task){.task = task, .thread = thread, .scratch = scratch};
	return thread;
}
