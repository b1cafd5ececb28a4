/*
 * A limit on the total memory that a recording allocates for the targets' files. Each file has its
 * own limits, but a user can map any number of files, and sparse files use no disk space.
 * Thread-safe.
 */
#pragma once

#include <stddef.h>

/* Enables the limit. Before this call, every reservation succeeds. */
void memory_budget_enforce(void);
/*
 * Reserves `size` bytes. Returns false unless twice that is available, to allow for derived data.
 */
bool memory_budget_reserve(size_t size);
/* Returns whether half of the budget is free, so that optional data may be loaded. */
bool memory_budget_is_half_free(void);
/* Returns the budget in bytes if any reservation failed, else 0. */
size_t memory_budget_get_exceeded_limit(void);
