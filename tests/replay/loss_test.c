/* Lost samples, lost side-band records and evicted process settings. */
#include "base/clock.h"
#include "pipeline_fixture.h"

/* With MAX_KERNEL_DEPTH frames each, these exceed the queue's 16 MiB. */
constexpr uint64_t OVERFLOW_SAMPLE_COUNT = 9000;

static void add_loss(struct fixture *fixture, uint32_t cpu, bool is_wait, uint64_t count)
{
	replay_data_add_loss(&fixture->replay.data,
			     (struct replay_loss){cpu, is_wait, {count, 10 * count}});
}

static void test_ring_losses_are_reported_once(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, true);
	add_loss(fixture, 0, false, 2);
	add_loss(fixture, 3, true, 5);
	poll_batch(fixture);
	flush_pipeline(fixture);
	flush_pipeline(fixture);
	add_loss(fixture, 0, false, 1);
	assert_string_equal(finish_pipeline(fixture), "lost 2 weight=20 cause=ring cpu=0\n"
						      "lost 5 weight=50 cause=ring cpu=3 other\n"
						      "flush until=1\n"
						      "flush until=1\n"
						      "lost 1 weight=10 cause=ring cpu=0\n");
}

static void test_sample_without_stack_is_loss_of_its_thread(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, true);
	replay_data_add_sample_header(&fixture->replay.data,
				      create_sample(fixture, TARGET_PID, CODE_ADDRESS, 7).head);
	assert_string_equal(finish_pipeline(fixture), "lost 1 weight=7 cause=ring cpu=0 tid\n");
}

/* The queue is not published within a batch, so the speed of the sink does not matter. */
static void add_samples_beyond_queue_capacity(struct fixture *fixture)
{
	static const uint64_t kernel_stack[MAX_KERNEL_DEPTH];
	struct replay_sample sample = create_sample(fixture, TARGET_PID, CODE_ADDRESS, 1);

	sample.kernel_stack = kernel_stack;
	sample.kernel_depth = ARRAY_SIZE(kernel_stack);
	for (uint64_t i = 0; i < OVERFLOW_SAMPLE_COUNT; i++)
		replay_data_add_sample(&fixture->replay.data, &sample);
}

static void test_full_queue_counts_samples_and_accepts_first_wait_segment(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	add_samples_beyond_queue_capacity(fixture);

	struct replay_sample wait = create_sample(fixture, TARGET_PID, CODE_ADDRESS, 2);

	wait.head.flags = SAMPLE_WAIT | SAMPLE_WAIT_IS_OPEN | SAMPLE_WAIT_FOR_IO;
	replay_data_add_sample(&fixture->replay.data, &wait);

	const char *first_segment = strstr(finish_pipeline(fixture), "\n2 target");
	scoped(memory) char *expected =
		alloc_printf("\n2 target /fast disk\nlost %d weight=%d cause=queue\n",
			     (int)fixture->lost_count, (int)fixture->lost_count);

	assert_non_null(first_segment);
	assert_string_equal(first_segment, expected);
	assert_int_equal(fixture->sample_count + fixture->lost_count, OVERFLOW_SAMPLE_COUNT + 1);
}

static void test_blocking_source_loses_no_sample(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, true);
	add_samples_beyond_queue_capacity(fixture);
	finish_pipeline(fixture);
	assert_int_equal(fixture->sample_count, OVERFLOW_SAMPLE_COUNT);
	assert_int_equal(fixture->lost_count, 0);
}

static void test_side_band_gap_hides_stale_mappings(void **state)
{
	struct fixture *fixture = *state;

	enable_snapshots(fixture);
	start_pipeline(fixture, true);
	add_sample(fixture, TARGET_PID, CODE_ADDRESS, 1);
	add_header_record(fixture, RECORD_GAP_BEGIN, 0);
	add_sample(fixture, TARGET_PID, CODE_ADDRESS, 2);
	add_header_record(fixture, RECORD_GAP_END, 0);
	add_process_record(fixture, RECORD_JOIN, TARGET_PID, "target");
	add_sample(fixture, TARGET_PID, CODE_ADDRESS, 3);
	assert_string_equal(finish_pipeline(fixture), "1 target /fast\n"
						      "2 target [truncated];[unknown]\n"
						      "3 target /snapshot\n");
}

static uint64_t store_settings(struct record_source *source, uint32_t pid,
			       const struct process_settings *settings)
{
	function_called();
	assert_int_equal(pid, TARGET_PID);
	assert_int_not_equal(settings->unknown_stack_size, 0);
	return source->watermark_ns;
}

/* Returns whether a sample on a fiber's stack, with `flags`, made the pipeline store settings. */
static bool poll_fiber_sample(struct fixture *fixture, uint32_t flags)
{
	fixture->now_ns += NS_PER_MS;

	struct replay_sample sample = create_sample(fixture, TARGET_PID, CODE_ADDRESS, 1);

	sample.head.flags = flags;
	sample.window.flags = WINDOW_TOP_UNKNOWN;
	replay_data_add_sample(&fixture->replay.data, &sample);
	poll_batch(fixture);
	return fixture->last_batch.has_changed_settings;
}

static void test_settings_are_stored_again_only_after_eviction(void **state)
{
	struct fixture *fixture = *state;

	fixture->replay.source.store_process_settings = store_settings;
	start_pipeline(fixture, true);
	expect_function_calls(store_settings, 2);
	assert_true(poll_fiber_sample(fixture, 0));
	assert_true(fixture->last_batch.needs_regular_polls);
	assert_false(poll_fiber_sample(fixture, SAMPLE_HAD_SETTINGS));
	assert_false(poll_fiber_sample(fixture, SAMPLE_EXITING));
	assert_true(poll_fiber_sample(fixture, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PIPELINE_TEST(test_ring_losses_are_reported_once),
		PIPELINE_TEST(test_sample_without_stack_is_loss_of_its_thread),
		PIPELINE_TEST(test_full_queue_counts_samples_and_accepts_first_wait_segment),
		PIPELINE_TEST(test_blocking_source_loses_no_sample),
		PIPELINE_TEST(test_side_band_gap_hides_stale_mappings),
		PIPELINE_TEST(test_settings_are_stored_again_only_after_eviction),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
