#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "source/bpf/clock_periods.h"
#include "unit.h"

enum { DRAW_COUNT = 50, TICK_COUNT = 1000 };

static const uint64_t frequencies[] = {1, 49, 100, 999, 1000, 100000};

static void test_timer_rates_sum_to_requested_rate(void **state)
{
	for (size_t i = 0; i < DRAW_COUNT * ARRAY_SIZE(frequencies); i++) {
		uint64_t period_ns = NS_PER_SECOND / frequencies[i % ARRAY_SIZE(frequencies)];
		struct clock_periods periods = clock_periods_choose(period_ns);
		double relative_rate = 0;

		for (int timer = 0; timer < CLOCK_TIMER_COUNT; timer++)
			relative_rate += (double)period_ns / (double)periods.timer_ns[timer];
		assert_true(fabs(relative_rate - 1) < 1e-4);
	}
}

/* Returns how many of TICK_COUNT ticks fall in the first quarter of a cycle. */
static int count_first_quarter_ticks(uint64_t timer_ns, uint64_t cycle_ns)
{
	int count = 0;

	for (uint64_t tick = 0; tick < TICK_COUNT; tick++)
		count += tick * timer_ns % cycle_ns < cycle_ns / 4;
	return count;
}

static void test_ticks_cover_common_cycles_evenly(void **state)
{
	for (size_t i = 0; i < DRAW_COUNT * ARRAY_SIZE(frequencies); i++) {
		uint64_t period_ns = NS_PER_SECOND / frequencies[i % ARRAY_SIZE(frequencies)];
		struct clock_periods periods = clock_periods_choose(period_ns);

		for (int timer = 0; timer < CLOCK_TIMER_COUNT; timer++) {
			assert_in_range(
				count_first_quarter_ticks(periods.timer_ns[timer], period_ns), 180,
				320);
			assert_in_range(
				count_first_quarter_ticks(periods.timer_ns[timer], NS_PER_MS), 180,
				320);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_timer_rates_sum_to_requested_rate),
		cmocka_unit_test(test_ticks_cover_common_cycles_evenly),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
