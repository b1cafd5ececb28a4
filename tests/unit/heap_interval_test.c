#include "abi/heap_interval.h"

#include <math.h>

#include "base/clock.h"
#include "unit.h"

static const uint64_t means[] = {16, 1000, MIN_HEAP_INTERVAL, 4 << 20, MAX_FIXED_HEAP_INTERVAL};

static void test_weight_is_size_over_probability(void **state)
{
	for (size_t i = 0; i < sizeof(means) / sizeof(*means); i++) {
		for (uint64_t size = 1; size < UINT64_C(1) << 50; size += size / 7 + 1) {
			double expected = (double)size / -expm1(-(double)size / (double)means[i]);
			double actual = (double)heap_interval_get_weight(means[i], size);

			assert_true(fabs(actual - expected) <= 1.5 + expected * 1e-5);
		}
	}
}

static void test_gap_is_the_exponential_quantile(void **state)
{
	for (size_t i = 0; i < sizeof(means) / sizeof(*means); i++) {
		for (uint64_t random = 1; random <= UINT32_MAX; random += random / 50 * 2 + 2) {
			double expected = -log((double)random / 0x1p32) * (double)means[i];
			double actual = (double)heap_interval_draw_gap(means[i], random);

			assert_true(fabs(actual - expected) <= 1 + (double)means[i] * 1e-4);
		}
	}
}

/* Returns the number of samples of a process that allocates at `bytes_per_ms` for `duration_ms`. */
static size_t simulate(struct heap_interval *interval, uint64_t *now_ns, uint64_t bytes_per_ms,
		       uint64_t duration_ms)
{
	size_t count = 0;

	for (uint64_t end_ns = *now_ns + duration_ms * NS_PER_MS; *now_ns < end_ns; count++) {
		*now_ns += heap_interval_get_bytes(interval, 0) * NS_PER_MS / bytes_per_ms;
		heap_interval_add_sample(interval, *now_ns);
	}
	return count;
}

static void test_interval_follows_the_allocation_rate(void **state)
{
	struct heap_interval interval = {};
	uint64_t now_ns = 1;

	assert_in_range(simulate(&interval, &now_ns, 500000, 1000), 1000, 2000);
	simulate(&interval, &now_ns, 500000, 100000);
	assert_in_range(simulate(&interval, &now_ns, 500000, 10000), 800, 2500);
	simulate(&interval, &now_ns, 100, 1000000);
	assert_int_equal(heap_interval_get_bytes(&interval, 0), MIN_HEAP_INTERVAL);
	assert_int_equal(heap_interval_get_bytes(&interval, 3ULL * LIVE_BLOCKS_PER_DOUBLING),
			 8 * MIN_HEAP_INTERVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_weight_is_size_over_probability),
		cmocka_unit_test(test_gap_is_the_exponential_quantile),
		cmocka_unit_test(test_interval_follows_the_allocation_rate),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
