/* The difference between two mean weights, and its uncertainty. */
#pragma once

#include <math.h>
#include <stddef.h>

/* Thousands of functions are compared, so two standard deviations would flag dozens by chance. */
constexpr double NOISE_DEVIATIONS = 3;
/* With fewer, the variation between runs cannot be estimated. */
constexpr size_t MIN_DEGREES_OF_FREEDOM = 2;

/* One weight in each run of a side. Zero-initialize. */
struct moments {
	double sum;
	double sum_of_squares;
};

struct side_scale {
	size_t run_count;
	double sample_weight; /* the weight that one sample represents */
};

struct change {
	double before; /* means over the runs */
	double after;
	/* Two estimates of the variance of the difference: */
	double sampling_variance;
	double run_variance; /* 0 below MIN_DEGREES_OF_FREEDOM */
	size_t degrees_of_freedom;
	bool is_noise; /* at NOISE_DEVIATIONS */
};

static inline void moments_add(struct moments *moments, double weight)
{
	moments->sum += weight;
	moments->sum_of_squares += weight * weight;
}

struct change change_compute(struct moments before, struct side_scale before_scale,
			     struct moments after, struct side_scale after_scale);
/* Returns the difference that chance exceeds as rarely as `deviations` of a normal variable. */
double change_get_noise(struct change change, double deviations);
/* Whether more runs would reduce the noise, and a higher sampling rate would not. */
bool change_is_limited_by_runs(struct change change);

static inline double change_get_magnitude(struct change change)
{
	return fabs(change.after - change.before);
}

/* Returns the change as a fraction of `before`, or NAN if that is 0. */
static inline double change_get_relative(struct change change)
{
	return change.before > 0 ? change.after / change.before - 1 : NAN;
}
