// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The steps of sampling the running thread, for perf events and tracepoints. */
#pragma once

#include "lib/rate.h"
#include "lib/sample_output.h"
#include "lib/targets.h"
#include "lib/user_state.h"

/* Sets sampled->scratch. Returns false if the thread is not to be sampled. */
static __always_inline bool prepare_sampled_task(struct sampled_task *sampled,
						 struct cpu_state *cpu)
{
	if (!cpu || !sampled->thread)
		return false;
	if (!sampled->thread->pid) {
		cpu->outside++;
		return false;
	}
	sampled->scratch = get_scratch(RING_CLASS_EVENTS);
	return sampled->scratch;
}

/* Returns whether the sample has a user state, to which runtimes can add. */
static __always_inline bool begin_sample(void *context, const struct sampled_task *sampled,
					 __u64 weight, bool in_kernel)
{
	capture_header(sampled, weight, in_kernel ? SAMPLE_IN_KERNEL : 0);
	if (in_kernel)
		capture_kernel_stack(sampled, context);
	return begin_user_state(sampled);
}

static __always_inline void finish_sample(const struct sampled_task *sampled, struct cpu_state *cpu)
{
	void *ring = get_ring(RING_CLASS_EVENTS);

	if (!ring)
		return;
	finish_user_state(sampled);
	cpu->taken++;
	if (!submit_sample(sampled->scratch, ring)) {
		cpu->lost[RING_CLASS_EVENTS].weight += sampled->scratch->record.head.weight;
		cpu->lost[RING_CLASS_EVENTS].count++;
	}
}
