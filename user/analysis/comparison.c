#include "analysis/comparison.h"

#include "analysis/ranking.h"
#include "base/clock.h"

struct side {
	struct side_scale scale;
	struct moments overall;
	VECTOR(struct function_moments {
		struct moments self;
		struct moments total;
	}) of_function;
};

static void side_release(struct side *side)
{
	vector_deinit(&side->of_function);
}

/* Returns the weight that one sample of measure represents. */
static double get_sample_weight(const struct sample_aggregator *sample_aggregator,
				struct measure measure)
{
	int type = measure_get_resolution_type(sample_aggregator->recording, measure);
	double weight = 0;
	double sample_count = 0;

	if (type < 0)
		return NS_PER_MS;
	vector_for_each(row, &sample_aggregator->rows) {
		if (row->key.type == type) {
			weight += (double)row->weight;
			sample_count += (double)row->count;
		}
	}
	if (sample_count)
		return weight / sample_count;
	return type == SAMPLE_TYPE_EVENT ? (double)MAX(sample_aggregator->recording->period, 1) : 1;
}

static void add_run(struct side *side, struct functions *functions,
		    const struct sample_aggregator *run, struct measure measure)
{
	scoped(weights) struct weights weights = {};
	scoped(ranking) struct ranking ranking = {.functions = functions};

	vector_for_each(row, &run->rows)
		if (measure_has_type(measure, row->key.type))
			weights_add(&weights, row->key.stack, row->key.wait, row->weight);
	ranking_add(&ranking, &weights);
	side->scale.run_count++;
	moments_add(&side->overall, ranking.total);
	for (function_id id = 1; id < ranking.costs.count; id++) {
		struct function_moments *moments = vector_get_or_extend(&side->of_function, id);

		moments_add(&moments->self, ranking.costs.items[id].self);
		moments_add(&moments->total, ranking.costs.items[id].total);
	}
}

static void add_runs(struct side *side, struct functions *functions, struct compared_runs input,
		     struct measure measure)
{
	const char *name = measure_get_name(input.samples->recording, measure);

	side->scale.sample_weight = get_sample_weight(input.samples, measure);
	if (!input.repeats->runs.count)
		add_run(side, functions, input.samples, measure);
	vector_for_each(run, &input.repeats->runs)
		add_run(side, functions, run, recording_match_measure(run->recording, name));
}

/* Orders significant changes of self weight first, then of total weight, then noise. */
static int compare_rows(const void *left_item, const void *right_item, void *functions)
{
	const struct function_change *left = left_item;
	const struct function_change *right = right_item;

	if (left->self.is_noise != right->self.is_noise)
		return left->self.is_noise ? 1 : -1;
	if (left->self.is_noise && left->total.is_noise != right->total.is_noise)
		return left->total.is_noise ? 1 : -1;

	int by_self = COMPARE(change_get_magnitude(right->self), change_get_magnitude(left->self));
	int by_total =
		COMPARE(change_get_magnitude(right->total), change_get_magnitude(left->total));

	if (left->self.is_noise && !left->total.is_noise && by_total)
		return by_total;
	return by_self ?: by_total ?: functions_compare(functions, left->function, right->function);
}

void comparison_init(struct comparison *comparison, struct compared_runs before,
		     struct compared_runs after, struct measure measure)
{
	*comparison = (struct comparison){
		.functions = {after.samples->profile, GRANULARITY_ACROSS_BUILDS}};

	struct functions *functions = &comparison->functions;
	scoped(side) struct side old = {};
	scoped(side) struct side new = {};

	identities_build_for_comparison(&functions->identities, before.samples, after.samples);
	add_runs(&old, functions, before, measure);
	add_runs(&new, functions, after, measure);
	comparison->run_counts[0] = old.scale.run_count;
	comparison->run_counts[1] = new.scale.run_count;
	comparison->overall = change_compute(old.overall, old.scale, new.overall, new.scale);
	comparison->row_count = functions_get_count(functions);
	comparison->rows = alloc_zeroed(comparison->row_count + 1, sizeof(*comparison->rows));
	for (function_id id = 1; id <= comparison->row_count; id++) {
		struct function_moments old_moments = *vector_get_or_extend(&old.of_function, id);
		struct function_moments new_moments = *vector_get_or_extend(&new.of_function, id);

		comparison->rows[id - 1] = (struct function_change){
			.function = id,
			.self = change_compute(old_moments.self, old.scale, new_moments.self,
					       new.scale),
			.total = change_compute(old_moments.total, old.scale, new_moments.total,
						new.scale),
		};
	}
	qsort_r(comparison->rows, comparison->row_count, sizeof(*comparison->rows), compare_rows,
		functions);
}

void comparison_release(struct comparison *comparison)
{
	functions_release(&comparison->functions);
	free(comparison->rows);
}
