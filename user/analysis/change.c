#include "analysis/change.h"

static double get_squared_deviations(struct moments moments, double run_count)
{
	return fmax(moments.sum_of_squares - moments.sum * moments.sum / run_count, 0);
}

/*
 * If nothing changed, all counts are Poisson with one underlying weight. Its estimate from both
 * sides gives the sampling variance, which also holds when the rates differ or one side has no
 * sample.
 */
struct change change_compute(struct moments before, struct side_scale before_scale,
			     struct moments after, struct side_scale after_scale)
{
	double before_count = (double)before_scale.run_count;
	double after_count = (double)after_scale.run_count;
	struct change change = {before.sum / before_count, after.sum / after_count,
				.degrees_of_freedom =
					before_scale.run_count + after_scale.run_count - 2};

	change.sampling_variance = change.before * after_scale.sample_weight / after_count +
				   change.after * before_scale.sample_weight / before_count;
	if (change.degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM)
		change.run_variance = (get_squared_deviations(before, before_count) +
				       get_squared_deviations(after, after_count)) /
				      (double)change.degrees_of_freedom *
				      (1 / before_count + 1 / after_count);
	change.is_noise =
		change_get_magnitude(change) <= change_get_noise(change, NOISE_DEVIATIONS);
	return change;
}

/* Approximates Student's t at the tail probability of `deviations`; within 2% from 4 degrees on. */
static double compute_t_quantile(double deviations, double degrees)
{
	return sqrt(degrees *
		    expm1(deviations * deviations * (degrees - 1.5) / pow(degrees - 1, 2)));
}

static double get_run_noise(struct change change, double deviations)
{
	if (change.run_variance <= 0)
		return 0;
	return compute_t_quantile(deviations, (double)change.degrees_of_freedom) *
	       sqrt(change.run_variance);
}

/* The runs' variance includes sampling, but a few runs can agree by chance. */
double change_get_noise(struct change change, double deviations)
{
	return fmax(deviations * sqrt(change.sampling_variance), get_run_noise(change, deviations));
}

bool change_is_limited_by_runs(struct change change)
{
	return get_run_noise(change, NOISE_DEVIATIONS) >
	       NOISE_DEVIATIONS * sqrt(change.sampling_variance);
}
