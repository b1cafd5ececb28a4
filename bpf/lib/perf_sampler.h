// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The first and last stages of the perf event sampler. They return 0 to suppress perf's sample. */
#pragma once

#include "lib/cpu_clock.h"
#include "lib/sampler.h"
#include "lib/sampler_stages.h"

SEC("perf_event")
int submit_perf_sample(struct perf_context *context)
{
	struct sampled_task sampled;
	struct cpu_state *cpu = get_cpu_state();

	if (!cpu || !restore_sampled_task(&sampled))
		return 0;

	const struct sample_record *record = &sampled.scratch->record;

	finish_sample(&sampled, cpu);
	if (settings.samples_clock && get_record_size(record) >= LARGE_SAMPLE_SIZE)
		account_copy_time(&sampled.thread->clock,
				  bpf_ktime_get_boot_ns() - record->head.header.time_ns,
				  context->period);
	return 0;
}

static __always_inline void start_stages(struct perf_context *context,
					 const struct sampled_task *sampled, __u64 weight)
{
	if (!weight)
		return;
	/* A tail call to an empty slot falls through. */
	if (begin_sample(context, sampled, weight, arch_is_kernel_mode(&context->registers)))
		bpf_tail_call(context, &sampler_stages, SAMPLER_STAGE_RUNTIMES);
	bpf_tail_call(context, &sampler_stages, SAMPLER_STAGE_FINISH);
}

/*
 * on_sample() for the CPU time of a command or of pids. The kernel processes even code that the
 * settings disable, which would add a tenth to the CPU time of a short recording.
 */
SEC("perf_event")
int on_plain_sample(struct perf_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sampled_task sampled = {.task = task, .thread = find_followed_thread(task)};
	struct cpu_state *cpu = get_cpu_state();

	if (prepare_sampled_task(&sampled, cpu))
		start_stages(context, &sampled, get_clock_tick_weight(sampled.thread, task, cpu));
	return 0;
}

SEC("perf_event")
int on_sample(struct perf_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sampled_task sampled = {.task = task, .thread = get_sampler_thread_state(task)};
	struct cpu_state *cpu = get_cpu_state();

	if (!prepare_sampled_task(&sampled, cpu))
		return 0;
	sampled.is_in_entry_code =
		!settings.samples_clock && arch_is_in_entry_code(task, &context->registers);
	start_stages(context, &sampled,
		     settings.samples_clock ? get_clock_tick_weight(sampled.thread, task, cpu) :
					      get_event_weight(cpu, context->period));
	return 0;
}
