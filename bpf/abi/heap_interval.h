/*
 * The adaptive sampling interval of heap profiles, for the preloaded library and for BPF. It starts
 * small, so that a short command has enough samples, and grows to bound their rate and number. It
 * depends only on earlier allocations, so weights stay unbiased.
 */
#pragma once

#include <linux/types.h>

#define HEAP_INTERVAL_VARIABLE "UNSPOOL_HEAP_INTERVAL"

enum {
	MIN_HEAP_INTERVAL = 4 << 10,
	/* Writing to this many bytes takes over 20 times as long as one sample. */
	MAX_HEAP_INTERVAL_SHIFT = 10,
	HEAP_WINDOW_SAMPLE_COUNT = 64,
	/* The shortest window that keeps the interval: 1,000 samples a second, and later 250. */
	MIN_HEAP_WINDOW_NS = 64000000,
	MAX_HEAP_WINDOW_NS = 256000000,
	HEAP_AGE_PER_WINDOW = 256,
	LIVE_BLOCKS_PER_DOUBLING = 2048,
};

/* The state of one process. Zero-initialize. Data races only perturb the interval. */
struct heap_interval {
	__u64 first_sample_ns;
	__u64 window_start_ns;
	__u32 window_sample_count;
	__u32 shift;
};

static inline __u64 heap_interval_get_bytes(const struct heap_interval *state, __u64 live_count)
{
	__u64 shift = live_count / LIVE_BLOCKS_PER_DOUBLING;

	if (shift < state->shift)
		shift = state->shift;
	return (__u64)MIN_HEAP_INTERVAL
	       << (shift < MAX_HEAP_INTERVAL_SHIFT ? shift : MAX_HEAP_INTERVAL_SHIFT);
}

/* Doubles the interval after a window that filled too soon, and halves it after a slow one. */
static inline void heap_interval_add_sample(struct heap_interval *state, __u64 now_ns)
{
	if (!state->first_sample_ns)
		state->first_sample_ns = state->window_start_ns = now_ns;

	__u64 target_ns = (now_ns - state->first_sample_ns) / HEAP_AGE_PER_WINDOW;
	__u64 elapsed_ns = now_ns - state->window_start_ns;
	__u32 shift = state->shift;

	if (target_ns < MIN_HEAP_WINDOW_NS)
		target_ns = MIN_HEAP_WINDOW_NS;
	if (target_ns > MAX_HEAP_WINDOW_NS)
		target_ns = MAX_HEAP_WINDOW_NS;
	if (elapsed_ns > 3 * target_ns)
		shift -= shift > 0;
	else if (++state->window_sample_count < HEAP_WINDOW_SAMPLE_COUNT)
		return;
	else if (elapsed_ns < target_ns)
		shift += shift < MAX_HEAP_INTERVAL_SHIFT;
	state->shift = shift;
	state->window_start_ns = now_ns;
	state->window_sample_count = 0;
}

/*
 * The functions below use fixed point with 32 fractional bits: BPF has no floating point, and the
 * library must not load libm or change the floating-point status flags.
 */

/* Returns an exponentially distributed byte count, at least 1, from 32 uniform `random` bits. */
static inline __u64 heap_interval_draw_gap(__u64 mean, __u32 random)
{
	constexpr __u64 ln_2 = 2977044472;
	__u64 mantissa = random | 1;
	__u64 negative_log2 = 1ULL << 32;

	for (__u32 bits = 16; bits; bits /= 2) {
		/* Branch-free, so that the verifier follows one path. */
		__u64 shift = (((mantissa >> (32 - bits)) - 1) >> 63) * bits;

		mantissa <<= shift;
		negative_log2 += shift << 32;
	}
	/* Each squaring of a number from 1 to 2 yields one more bit of its logarithm. */
	for (__u32 bit = 31; bit >= 16; bit--) {
		mantissa = mantissa * mantissa >> 31;

		__u64 carry = mantissa >> 32;

		mantissa >>= carry;
		negative_log2 -= carry << bit;
	}
	return (((negative_log2 >> 16) * ln_2 >> 28) * mean >> 20) + 1;
}

/* Returns size / (1 - exp(-size / mean)): `size` divided by its probability of being sampled. */
static inline __u64 heap_interval_get_weight(__u64 mean, __u64 size)
{
	constexpr __u64 one = 1ULL << 32;

	if (size / 16 >= mean)
		return size;

	__u64 ratio = (size << 28) / mean << 4;

	if (size < mean / 16) /* the series, since the quotient below would lose precision */
		return mean + size / 2 + (size * ratio / 12 >> 32);

	/* exp(-ratio / 256) from its series, then squared eight times. */
	__u64 step = ratio >> 8;
	__u64 square = step * step >> 32;
	__u64 skip_probability = one - step + square / 2 - (square * step >> 32) / 6;

	for (int i = 0; i < 8; i++)
		skip_probability = skip_probability * skip_probability >> 32;
	return (size << 28) / ((one - skip_probability) >> 4);
}

/* Above this, the functions above would overflow. */
constexpr __u64 MAX_FIXED_HEAP_INTERVAL = 1 << 30;
