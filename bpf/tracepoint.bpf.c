// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Samples the running thread at a tracepoint. */
#include "lib/sampler.h"
#include "runtime/runtimes.h"

/* Runs even while its event is disabled. Returns 1, or other users of the tracepoint miss it. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
	if (!shared.sampling_since_ns)
		return 1;

	struct task_struct *task = bpf_get_current_task_btf();
	struct sampled_task sampled = {.task = task, .thread = get_sampler_thread_state(task)};
	struct cpu_state *cpu = get_cpu_state();

	if (!prepare_sampled_task(&sampled, cpu))
		return 1;

	__u64 weight = get_event_weight(cpu, 1);

	if (!weight)
		return 1;
	if (begin_sample(context, &sampled, weight, true))
		capture_runtime_state(&sampled);
	finish_sample(&sampled, cpu);
	return 1;
}
