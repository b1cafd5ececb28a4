#include "analysis/gate.h"

/* With a percentage, a function that takes less of the whole is not tested by itself. */
constexpr double MIN_FUNCTION_SHARE = 0.01;

static bool is_tested(const struct comparison *comparison, struct threshold threshold,
		      struct change change)
{
	return change.after >= (threshold.weight ?: MIN_FUNCTION_SHARE * comparison->overall.after);
}

/* Widens the noise, so that all tests together raise a false alarm as rarely as one would. */
static double compute_deviations(const struct comparison *comparison, struct threshold threshold)
{
	double test_count = 1;

	for (size_t i = 0; i < comparison->row_count; i++)
		test_count += is_tested(comparison, threshold, comparison->rows[i].self) +
			      is_tested(comparison, threshold, comparison->rows[i].total);
	return sqrt(NOISE_DEVIATIONS * NOISE_DEVIATIONS + 2 * log(test_count));
}

static int compare_findings(const void *left_item, const void *right_item)
{
	const struct finding *left = left_item, *right = right_item;

	/* A function's own growth is the cause, and its callers' growth follows from it. */
	return COMPARE(right->is_regression, left->is_regression)   ?:
		       COMPARE(!!left->function, !!right->function) ?:
		       COMPARE(right->is_self, left->is_self)	    ?:
		       COMPARE(change_get_magnitude(right->change), change_get_magnitude(left->change)) ?:
		       COMPARE(left->function, right->function);
}

/* Returns false if `finding` does not exceed the threshold. Otherwise completes it. */
static bool evaluate_finding(const struct comparison *comparison, struct threshold threshold,
			     double deviations, struct finding *finding)
{
	struct change change = finding->change;
	double growth = change.after - change.before;

	if (!is_tested(comparison, threshold, change) ||
	    growth <= threshold.weight + threshold.fraction * change.before)
		return false;
	finding->noise = change_get_noise(change, deviations);
	finding->is_regression = growth > finding->noise;
	return true;
}

void gate_evaluate(const struct comparison *comparison, struct threshold threshold,
		   struct gate *out)
{
	double deviations = compute_deviations(comparison, threshold);
	struct finding overall = {.change = comparison->overall};

	if (evaluate_finding(comparison, threshold, deviations, &overall))
		vector_push(&out->findings, overall);
	for (size_t i = 0; i < comparison->row_count; i++) {
		const struct function_change *row = &comparison->rows[i];
		struct finding self = {row->function, true, row->self};
		struct finding total = {row->function, false, row->total};
		bool has_self = evaluate_finding(comparison, threshold, deviations, &self);
		bool has_total = evaluate_finding(comparison, threshold, deviations, &total);

		if (has_self || has_total)
			vector_push(&out->findings,
				    has_self && self.is_regression >= total.is_regression ? self :
											    total);
	}
	vector_sort(&out->findings, compare_findings);
	vector_for_each(finding, &out->findings)
		out->regression_count += finding->is_regression;
}
