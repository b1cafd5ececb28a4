#include "source/bpf/clock_periods.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"

/* The first timer's share of the rate. */
static constexpr double MIN_SHARE = 0.5;
static constexpr double MAX_SHARE = 0.8;
/* About one draw in 20 keeps this distance from all the resonances that are checked. */
static constexpr double MIN_RESONANCE_DISTANCE = 0.05;

enum { MAX_HARMONIC = 8, MAX_DRAWS = 1000 };

/* Whether the ratio of the two periods is close to a fraction with a small denominator. */
static bool is_resonant(uint64_t timer_ns, uint64_t cycle_ns)
{
	double ratio = (double)MAX(timer_ns, cycle_ns) / (double)MIN(timer_ns, cycle_ns);

	for (int harmonic = 1; harmonic <= MAX_HARMONIC; harmonic++)
		if (harmonic * fabs(harmonic * ratio - rint(harmonic * ratio)) <
		    MIN_RESONANCE_DISTANCE)
			return true;
	return false;
}

/* A near resonance only slows convergence, but it can be ruled out for the most common cycles. */
static bool has_common_resonance(const struct clock_periods *periods, uint64_t mean_period_ns)
{
	const uint64_t cycles_ns[] = {mean_period_ns, NS_PER_MS,       4 * NS_PER_MS,
				      10 * NS_PER_MS, 100 * NS_PER_MS, NS_PER_SECOND};

	for (size_t timer = 0; timer < CLOCK_TIMER_COUNT; timer++)
		for (size_t cycle = 0; cycle < ARRAY_SIZE(cycles_ns); cycle++)
			if (is_resonant(periods->timer_ns[timer], cycles_ns[cycle]))
				return true;
	return false;
}

struct clock_periods clock_periods_choose(uint64_t mean_period_ns)
{
	unsigned short random_state[3];
	struct clock_periods periods;
	int draw_count = 0;

	arc4random_buf(random_state, sizeof(random_state));
	do {
		double share = MIN_SHARE + (MAX_SHARE - MIN_SHARE) * erand48(random_state);

		periods = (struct clock_periods){{llrint((double)mean_period_ns / share),
						  llrint((double)mean_period_ns / (1 - share))}};
	} while (has_common_resonance(&periods, mean_period_ns) && ++draw_count < MAX_DRAWS);
	return periods;
}
