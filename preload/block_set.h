/* The addresses of the sampled blocks. Lock-free, so it is safe in signal handlers and at fork. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* The number of members with each hash. A count that reaches UINT8_MAX stays there. */
extern _Atomic uint8_t block_filter[1 << 16];

/* Adjacent blocks have adjacent counts, which usually share a cache line. */
static inline _Atomic uint8_t *block_set_get_filter_count(uintptr_t address)
{
	return &block_filter[(uint16_t)(address >> 4 ^ address >> 20)];
}

static inline bool block_set_may_contain(const void *block)
{
	return atomic_load_explicit(block_set_get_filter_count((uintptr_t)block),
				    memory_order_relaxed);
}

/* Returns false if memory is exhausted. */
bool block_set_add(uintptr_t address);
/* Returns whether `address` was a member. */
bool block_set_remove(uintptr_t address);
size_t block_set_get_count(void);
