/* Sums of weights by key. A zero-initialized struct is empty. */
#pragma once

#include "base/intern.h"

struct sums {
	struct intern_table keys;
	VECTOR(double) of_key;
};

/* Adds `weight` to the sum for `key`, and returns the new sum. */
static inline double sums_add(struct sums *sums, const void *key, size_t size, double weight)
{
	return *vector_get_or_extend(&sums->of_key, intern_add(&sums->keys, key, size)) += weight;
}

static inline void sums_release(struct sums *sums)
{
	intern_table_release(&sums->keys);
	vector_deinit(&sums->of_key);
}
