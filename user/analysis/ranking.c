#include "analysis/ranking.h"

#include "profile/wait_frames.h"

void ranking_release(struct ranking *ranking)
{
	vector_deinit(&ranking->costs);
	sums_release(&ranking->sites);
}

static void add_caller_weight(struct ranking *ranking, struct site site, double weight)
{
	struct cost *cost = vector_get_or_extend(&ranking->costs, site.function);
	double under_caller = sums_add(&ranking->sites, &site, sizeof(site), weight);

	if (under_caller > cost->under_main_caller) {
		cost->under_main_caller = under_caller;
		cost->main_caller = site.caller;
	}
}

static void add_self_weight(struct ranking *ranking, struct function_list path, bool is_wait,
			    double weight)
{
	if (!weight)
		return;

	struct site site = functions_find_site(ranking->functions, path, is_wait);

	ranking->costs.items[site.function].self += weight;
	add_caller_weight(ranking, site, weight);
}

/* The function that was preempted or woken did not cause the wait for a CPU. */
static void add_runnable_weight(struct ranking *ranking, struct function_list path, double weight)
{
	if (!weight)
		return;

	struct site site = {
		functions_add(ranking->functions,
			      &(struct function){RUN_QUEUE_NAME, "", FRAME_MARKER, ""}),
		functions_find_site(ranking->functions, path, true).function,
	};
	struct cost *cost = vector_get_or_extend(&ranking->costs, site.function);

	cost->self += weight;
	cost->total += weight;
	add_caller_weight(ranking, site, weight);
}

void ranking_add(struct ranking *ranking, const struct weights *weights)
{
	for (stack_id stack = 0; (stack = weights_find_next_stack(weights, stack));) {
		struct function_list path = functions_resolve_stack(ranking->functions, stack);
		double weight = weights_get_stack_weight(weights, stack);
		uint64_t visit = ++ranking->visits;

		(void)vector_get_or_extend(&ranking->costs,
					   functions_get_count(ranking->functions));
		for (size_t i = 0; i < path.count; i++) {
			struct cost *cost = &ranking->costs.items[path.ids[i]];

			cost->total += cost->last_visit == visit ? 0 : weight;
			cost->last_visit = visit;
		}
		add_self_weight(ranking, path, false, weights->items[stack].on_cpu);
		add_self_weight(ranking, path, true, weights->items[stack].blocked);
		add_runnable_weight(ranking, path, weights->items[stack].runnable);
	}
	ranking->total += weights->total;
}

/* Multiplies `weight` by `factor`. A result below half a nanosecond or event becomes 0. */
static void decay_weight(double *weight, double factor)
{
	*weight = *weight * factor < 0.5 ? 0 : *weight * factor;
}

void ranking_decay(struct ranking *ranking, double factor)
{
	vector_for_each(cost, &ranking->costs) {
		decay_weight(&cost->self, factor);
		decay_weight(&cost->total, factor);
		decay_weight(&cost->under_main_caller, factor);
	}
	vector_for_each(weight, &ranking->sites.of_key)
		decay_weight(weight, factor);
	decay_weight(&ranking->total, factor);
}

static int compare_costs(const void *left_id, const void *right_id, void *context)
{
	function_id left = *(const function_id *)left_id;
	function_id right = *(const function_id *)right_id;
	const struct ranking *ranking = context;
	const struct cost *cost = ranking->costs.items;

	if (cost[left].self != cost[right].self)
		return COMPARE(cost[right].self, cost[left].self);
	return COMPARE(cost[right].total, cost[left].total) ?:
		       functions_compare(ranking->functions, left, right);
}

function_id *ranking_sort(const struct ranking *ranking, size_t *count)
{
	function_id *order = alloc_zeroed(ranking->costs.count + 1, sizeof(*order));

	*count = 0;
	for (function_id id = 1; id < ranking->costs.count; id++)
		if (ranking->costs.items[id].total > 0)
			order[(*count)++] = id;
	qsort_r(order, *count, sizeof(*order), compare_costs, (void *)ranking);
	return order;
}

static function_id copy_function(struct functions *to, const struct functions *from, function_id id)
{
	struct function function = functions_get(from, id);

	return id ? functions_add(to, &function) : 0;
}

void ranking_prune(struct ranking *ranking, size_t max_count)
{
	size_t count;
	scoped(memory) function_id *order = ranking_sort(ranking, &count);
	scoped(functions) struct functions old_functions = *ranking->functions;
	scoped(ranking) struct ranking old = *ranking;

	*ranking->functions = (struct functions){.profile = old_functions.profile};
	*ranking = (struct ranking){.functions = old.functions, .total = old.total};
	for (size_t i = 0; i < MIN(count, max_count); i++) {
		const struct cost *cost = &old.costs.items[order[i]];
		struct site site = {
			copy_function(ranking->functions, &old_functions, order[i]),
			copy_function(ranking->functions, &old_functions, cost->main_caller),
		};

		*vector_get_or_extend(&ranking->costs, site.function) =
			(struct cost){cost->self, cost->total};
		add_caller_weight(ranking, site, cost->under_main_caller);
	}
}

size_t ranking_count_self(const struct ranking *ranking)
{
	size_t count = 0;

	vector_for_each(cost, &ranking->costs)
		count += cost->self > 0;
	return count;
}
