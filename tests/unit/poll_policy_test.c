#include "session/poll_policy.h"

#include "base/clock.h"
#include "unit.h"

static const struct batch_summary steady_batch = {.has_samples = true};

/* Returns a policy that has seen only samples from 1 s to 2 s. */
static struct poll_policy create_steady_policy(void)
{
	struct poll_policy policy = poll_policy_create(999);

	for (uint64_t time_ms = 1000; time_ms <= 2000; time_ms += 100)
		poll_policy_update(&policy, &steady_batch, time_ms * NS_PER_MS);
	return policy;
}

static void test_polls_are_skipped_for_half_the_steady_time(void **state)
{
	struct poll_policy policy = create_steady_policy();

	assert_true(poll_policy_can_skip(&policy, 2499 * NS_PER_MS));
	assert_false(poll_policy_can_skip(&policy, 2500 * NS_PER_MS));
}

static void test_state_change_stops_skipping(void **state)
{
	const struct batch_summary batches[] = {
		{.has_samples = false},
		{.has_samples = true, .has_deferred_samples = true},
		{.has_samples = true, .has_changed_settings = true},
		{.has_samples = true, .needs_regular_polls = true},
	};

	for (size_t i = 0; i < ARRAY_SIZE(batches); i++) {
		struct poll_policy policy = create_steady_policy();

		poll_policy_update(&policy, &batches[i], 2100 * NS_PER_MS);
		assert_false(poll_policy_can_skip(&policy, 2200 * NS_PER_MS));
		poll_policy_update(&policy, &steady_batch, 3000 * NS_PER_MS);
		assert_int_equal(poll_policy_can_skip(&policy, 3100 * NS_PER_MS),
				 !batches[i].needs_regular_polls);
	}
}

/* Checks the interval after `batch`, and after a steady batch at each of `elapsed_ms` later. */
static void check_intervals(struct batch_summary batch, const uint64_t elapsed_ms[static 4],
			    const uint64_t expected_ms[static 4])
{
	struct poll_policy policy = create_steady_policy();

	poll_policy_update(&policy, &batch, 3000 * NS_PER_MS);
	assert_int_equal(policy.interval_ns, 3 * NS_PER_MS);
	for (size_t i = 0; i < 4; i++) {
		poll_policy_update(&policy, &steady_batch, (3000 + elapsed_ms[i]) * NS_PER_MS);
		assert_int_equal(policy.interval_ns, expected_ms[i] * NS_PER_MS);
	}
}

static void test_interval_restarts_at_new_program(void **state)
{
	check_intervals((struct batch_summary){.has_new_program = true}, (uint64_t[]){3, 4, 12, 48},
			(uint64_t[]){9, 12, 36, 100});
}

static void test_interval_stays_short_while_runtime_starts(void **state)
{
	check_intervals((struct batch_summary){.needs_regular_polls = true},
			(uint64_t[]){3, 20, 80, 500}, (uint64_t[]){3, 5, 20, 100});
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_polls_are_skipped_for_half_the_steady_time),
		cmocka_unit_test(test_state_change_stops_skipping),
		cmocka_unit_test(test_interval_restarts_at_new_program),
		cmocka_unit_test(test_interval_stays_short_while_runtime_starts),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
