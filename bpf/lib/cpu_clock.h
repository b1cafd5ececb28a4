// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The weights of CPU time samples. source/bpf/clock_periods.h describes the timers. */
#pragma once

#include "lib/wait_state.h"

enum {
	/* Smaller samples are not timed. */
	LARGE_SAMPLE_SIZE = 64 << 10,
	/* Copying stacks takes at most about 1 / this of a thread's time. */
	COPY_TIME_DIVISOR = 4,
	CPU_TIME_SLACK_TICKS = 4,
};

/*
 * A copy that takes a large part of the period would stall the thread and inflate the share of its
 * deep stacks. So it is followed by a group of ticks, of which one is sampled for all. That one is
 * chosen at random and in advance, which keeps shares unbiased. Returns 0 for the others.
 */
static __always_inline __u64 take_tick_weight(struct thread_clock *clock)
{
	if (!clock->remaining_ticks) {
		if (!clock->next_group_size)
			return shared.clock_period_ns;
		clock->group_size = clock->remaining_ticks = clock->next_group_size;
		clock->sampled_tick = bpf_get_prandom_u32() % clock->group_size;
		clock->next_group_size = 0;
	}
	return --clock->remaining_ticks == clock->sampled_tick ?
		       clock->group_size * shared.clock_period_ns :
		       0;
}

/*
 * Call it after a large sample, which the timer with timer_period_ns triggered. The kernel drops
 * that timer's ticks during the copy, and all but one of the other timer's.
 */
static __always_inline void account_copy_time(struct thread_clock *clock, __u64 copy_ns,
					      __u64 timer_period_ns)
{
	__u64 period_ns = shared.clock_period_ns;
	__u64 other_timer_ns = copy_ns - copy_ns * period_ns / timer_period_ns;
	__u64 skipped_tick_count = copy_ns * COPY_TIME_DIVISOR / period_ns;

	if (!skipped_tick_count)
		return;
	clock->next_group_size = skipped_tick_count + 1;
	clock->dropped_ns += copy_ns / timer_period_ns * period_ns + other_timer_ns -
			     MIN(other_timer_ns, period_ns);
}

/* Adds the CPU time since the thread's previous sample, and `weight`, to `totals`. */
static __always_inline void compare_with_runtime(struct thread_clock *clock,
						 const struct task_struct *task, __u64 weight,
						 struct cpu_time_totals *totals)
{
	__u64 runtime_ns = task->se.sum_exec_runtime;

	if (clock->sampling_since_ns == shared.sampling_since_ns && shared.sampling_since_ns) {
		totals->runtime_ns += runtime_ns - clock->runtime_ns;
		totals->sampled_ns += weight;
		totals->sample_count++;
	}
	clock->sampling_since_ns = shared.sampling_since_ns;
	clock->runtime_ns = runtime_ns;
}

/*
 * With waits recorded, a thread's time on a CPU is known, and its total must match the elapsed
 * time. So `weight` is corrected once sampling error or missed ticks exceed the slack. Within the
 * slack it is unchanged, which keeps short-lived threads unbiased.
 */
static __always_inline __u64 correct_weight(struct thread_state *thread, __s64 weight)
{
	__s64 slack = CPU_TIME_SLACK_TICKS * weight;

	count_cpu_time(thread, bpf_ktime_get_boot_ns());
	if (thread->unsampled_cpu_ns > slack + weight)
		weight = thread->unsampled_cpu_ns - slack;
	else if (thread->unsampled_cpu_ns < -slack)
		weight = (__u64)weight / 4;
	thread->unsampled_cpu_ns -= weight;
	return weight;
}

/* Returns the weight of a sample of `task` at this tick, or 0 if none is to be taken. */
static __always_inline __u64 get_clock_tick_weight(struct thread_state *thread,
						   const struct task_struct *task,
						   struct cpu_state *cpu)
{
	__u64 weight = take_tick_weight(&thread->clock);

	if (!weight)
		return 0;
	weight += thread->clock.dropped_ns;
	thread->clock.dropped_ns = 0;
	if (settings.records_waits)
		weight = correct_weight(thread, weight);
	compare_with_runtime(&thread->clock, task, weight, &cpu->cpu_time);
	return weight;
}
