/*
 * Poisson sampling by bytes. Each thread counts down a random number of bytes, and the allocation
 * that exhausts the count is sampled.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define likely(condition) __builtin_expect(!!(condition), 1)

/* Zero in a new thread, so that its first allocation calls sampler_get_weight(). */
extern thread_local uint64_t bytes_until_sample;

/* Counts an allocation. If this returns false, the caller must call sampler_get_weight(). */
static inline bool sampler_try_skip(size_t size)
{
	if (!likely(size < bytes_until_sample))
		return false;
	bytes_until_sample -= size;
	return true;
}

/* Reads the environment. Nothing is sampled before this call. */
void sampler_init(void);
/* Restarts the count. Returns the bytes that the allocation stands for, or 0 if it is skipped. */
uint64_t sampler_get_weight(size_t size);

/* These fire the USDT probes. `address` identifies the block. */
void sampler_report_allocation(uintptr_t address, uint64_t size, uint64_t weight);
void sampler_report_free(uintptr_t address);
void sampler_report_shrink(uintptr_t address, uint64_t remaining_size);
