/* Weights by stack, summed over threads. This is the input of the per-function views. */
#pragma once

#include "profile/sample_aggregator.h"

struct stack_weight {
	double on_cpu;
	double blocked;
	double runnable;
};

/* A zero-initialized struct is empty. */
struct weights {
	struct stack_weight *items; /* by stack id */
	size_t count;
	size_t capacity;
	double total;
};

static inline void weights_add(struct weights *weights, stack_id stack, enum wait_kind wait,
			       double weight)
{
	struct stack_weight *item = vector_get_or_extend(weights, stack);

	*(wait == WAIT_NONE	? &item->on_cpu :
	  wait == WAIT_RUNNABLE ? &item->runnable :
				  &item->blocked) += weight;
	weights->total += weight;
}

static inline double weights_get_stack_weight(const struct weights *weights, stack_id stack)
{
	return weights->items[stack].on_cpu + weights->items[stack].blocked +
	       weights->items[stack].runnable;
}

static inline void weights_release(struct weights *weights)
{
	vector_deinit(weights);
}

/* Returns the first id after `stack` that has a nonzero weight, or 0. Start with `stack` = 0. */
static inline stack_id weights_find_next_stack(const struct weights *weights, stack_id stack)
{
	while (++stack < weights->count)
		if (weights_get_stack_weight(weights, stack) > 0)
			return stack;
	return 0;
}
