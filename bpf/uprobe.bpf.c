// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Samples the running thread at a function's entry or a USDT probe. */
#include "lib/probe.h"
#include "lib/sampler.h"
#include "runtime/runtimes.h"

SEC("uprobe")
int on_uprobe(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sampled_task sampled = {.task = task, .thread = get_probed_thread(task)};
	struct cpu_state *cpu = get_cpu_state();

	if (!cpu || !sampled.thread)
		return 0;

	__u64 weight = get_event_weight(cpu, 1);

	if (!weight)
		return 0;
	sampled.scratch = acquire_probe_scratch();
	if (!sampled.scratch) {
		cpu->taken++;
		cpu->lost[RING_CLASS_EVENTS].weight += weight;
		cpu->lost[RING_CLASS_EVENTS].count++;
		return 0;
	}
	if (begin_sample(context, &sampled, weight, false))
		capture_runtime_state(&sampled);
	finish_sample(&sampled, cpu);
	release_probe_scratch(sampled.scratch);
	return 0;
}
