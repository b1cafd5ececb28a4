// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Limits the sampling rate without biasing totals: one sample is taken for each stride of the
 * amount (events, or wait time), and its weight is that stride.
 */
#pragma once

#include "lib/common.h"

enum {
	BURST_SAMPLES = 256,
	HALF_STRIDE_PHASE = 128,
	STRIDE_DECAY_INTERVALS = 4,
	MAX_SPARSE_STRIDE = 32,
};

/*
 * Adds `amount` to `*remainder`. Returns the weight of the sample to take, or 0 for none. `phase`
 * shifts the sampling point earlier, in 256ths of `stride`.
 */
static __always_inline __u64 accumulate_weight(__s64 *remainder, __u64 amount, __u64 stride,
					       __u8 phase)
{
	if (amount >= stride)
		return amount;
	*remainder += amount;

	__s64 total = *remainder + (__s64)(stride * (2 * phase + 1) / 512);

	if (total < (__s64)stride)
		return 0;

	__u64 weight = (__u64)total / stride * stride;

	*remainder -= weight;
	return weight;
}

/* Call at each sample. The random step prevents aliasing with a periodic workload. */
static __always_inline void adapt_stride(struct rate *rate, __u64 now, __u64 min_stride)
{
	__u64 interval = settings.sample_interval_ns;
	__u64 elapsed = now - rate->last_ns;
	__u64 credit = MIN(rate->credit_ns + elapsed, BURST_SAMPLES * interval);
	__u64 stride = MAX(rate->stride, min_stride);
	__u64 step = stride * (bpf_get_prandom_u32() % 64) / 256 + 1;

	rate->last_ns = now;
	rate->credit_ns = credit - MIN(credit, interval);
	if (credit < interval)
		stride += step;
	else if (elapsed > STRIDE_DECAY_INTERVALS * interval)
		stride /= 2;
	else if (elapsed > interval)
		stride -= MIN(step, stride);
	rate->stride = MAX(stride, min_stride);
}

/* Halves a stride that has outlasted its burst, without waiting for the next sample. */
static __always_inline void decay_event_stride(struct cpu_state *cpu, __u64 now)
{
	struct rate *rate = &cpu->event_rate;
	__u64 elapsed = now - rate->last_ns;

	if (elapsed <= STRIDE_DECAY_INTERVALS * settings.sample_interval_ns)
		return;
	rate->credit_ns += elapsed;
	rate->last_ns = now;
	rate->stride = MAX(rate->stride / 2, settings.min_event_stride);
	/* The remainder belongs to the burst. A random phase replaces it without bias. */
	cpu->unsampled_event_count = bpf_get_prandom_u32() % rate->stride - rate->stride / 2;
}

/*
 * Returns the weight of the sample to take for `amount` events, or 0. Events that are far sparser
 * than the stride assumes bypass it: they are sampled by the time since the previous event.
 */
static __always_inline __u64 get_event_weight(struct cpu_state *cpu, __u64 amount)
{
	if (!settings.min_event_stride)
		return amount;

	__u64 interval = settings.sample_interval_ns;
	__u64 now = bpf_ktime_get_boot_ns();
	__u64 gap = now - cpu->last_event_ns;

	cpu->last_event_ns = now;
	if (cpu->event_rate.stride > settings.min_event_stride) {
		decay_event_stride(cpu, now);
		if (gap > interval / MAX_SPARSE_STRIDE) {
			__u64 sparse_stride = interval / gap + 1;

			if (2 * sparse_stride * amount < cpu->event_rate.stride)
				return bpf_get_prandom_u32() % sparse_stride ?
					       0 :
					       sparse_stride * amount;
		}
	}

	__u64 weight = accumulate_weight(&cpu->unsampled_event_count, amount,
					 cpu->event_rate.stride, HALF_STRIDE_PHASE);

	if (weight)
		adapt_stride(&cpu->event_rate, now, settings.min_event_stride);
	return weight;
}
