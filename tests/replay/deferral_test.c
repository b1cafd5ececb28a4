/* Samples that wait for a file or a record: their order, their timeout and the code they refer to.
 */
#include <sys/syscall.h>

#include "pipeline/deferred_samples.h"
#include "pipeline/wake_table.h"
#include "pipeline_fixture.h"

static void test_deferred_sample_is_overtaken_and_limits_flush_time(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	fixture->now_ns = 10 * NS_PER_MS;
	add_sample(fixture, TARGET_PID, SLOW_CODE_ADDRESS, 1);
	fixture->now_ns = 20 * NS_PER_MS;
	add_sample(fixture, TARGET_PID, CODE_ADDRESS, 2);
	poll_batch(fixture);
	assert_true(fixture->last_batch.has_deferred_samples);
	assert_true(dispatcher_has_pending_io(fixture->pipeline->dispatcher));
	flush_pipeline(fixture);
	unblock_slow_file(fixture);
	assert_false(dispatcher_has_pending_io(fixture->pipeline->dispatcher));
	flush_pipeline(fixture);
	assert_string_equal(finish_pipeline(fixture), "2 target /fast\n"
						      "flush until=10\n"
						      "1 target /slow\n"
						      "flush until=20\n");
}

static void test_deferred_sample_keeps_its_address_space(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	add_sample(fixture, TARGET_PID, SLOW_CODE_ADDRESS, 1);
	add_process_record(fixture, RECORD_FORK, OTHER_PID, "child")->parent_pid = TARGET_PID;
	add_mapping(fixture, TARGET_PID, SLOW_CODE_ADDRESS, FAST_PATH);
	add_sample(fixture, TARGET_PID, SLOW_CODE_ADDRESS, 2);
	add_sample(fixture, OTHER_PID, SLOW_CODE_ADDRESS, 3);
	poll_batch(fixture);
	unblock_slow_file(fixture);
	assert_string_equal(finish_pipeline(fixture), "2 target /fast\n"
						      "1 target /slow\n"
						      "3 child /slow\n");
}

static void test_reused_pid_does_not_rename_deferred_sample(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	add_process_record(fixture, RECORD_FORK, OTHER_PID, "target")->parent_pid = TARGET_PID;
	add_exec(fixture, OTHER_PID, "first", SLOW_PATH);
	add_sample(fixture, OTHER_PID, CODE_ADDRESS, 1);
	add_header_record(fixture, RECORD_EXIT, OTHER_PID);
	fixture->now_ns += NS_PER_MS;
	add_process_record(fixture, RECORD_FORK, OTHER_PID, "second")->parent_pid = TARGET_PID;
	add_sample(fixture, OTHER_PID, CODE_ADDRESS, 2);
	poll_batch(fixture);
	unblock_slow_file(fixture);
	assert_string_equal(finish_pipeline(fixture), "2 second /fast\n"
						      "1 first /slow\n");
}

static void test_sample_during_exec_waits_for_exec_record(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, true);
	add_header_record(fixture, RECORD_NEW_IMAGE, TARGET_PID);
	add_mapping(fixture, TARGET_PID, CODE_ADDRESS, FAST_PATH);
	add_sample(fixture, TARGET_PID, CODE_ADDRESS, 1);
	poll_batch(fixture);
	add_process_record(fixture, RECORD_EXEC, TARGET_PID, "successor");
	poll_batch(fixture);
	assert_false(dispatcher_has_pending_io(fixture->pipeline->dispatcher));
	assert_string_equal(finish_pipeline(fixture), "1 successor /fast\n");
}

static void test_deferred_sample_is_truncated_at_timeout_or_end(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	add_sample(fixture, TARGET_PID, SLOW_CODE_ADDRESS, 1);
	poll_batch(fixture);
	fixture->now_ns += DEFERRAL_TIMEOUT_NS;
	add_sample(fixture, TARGET_PID, SLOW_CODE_ADDRESS, 2);
	poll_batch(fixture);
	flush_pipeline(fixture);
	fixture->now_ns += NS_PER_MS;
	poll_batch(fixture);
	flush_pipeline(fixture);
	assert_string_equal(finish_pipeline(fixture), "flush until=1\n"
						      "1 target [truncated];[unknown]\n"
						      "flush until=3001\n"
						      "2 target [truncated];[unknown]\n");
}

static void test_size_limit_completes_oldest_sample(void **state)
{
	struct fixture *fixture = *state;
	constexpr uint64_t SAMPLE_COUNT = MAX_DEFERRED_SIZE / MAX_STACK_SIZE;
	scoped(buffer) struct buffer expected = {};

	start_pipeline(fixture, false);
	for (uint64_t weight = 1; weight <= SAMPLE_COUNT; weight++) {
		struct replay_sample sample =
			create_sample(fixture, TARGET_PID, SLOW_CODE_ADDRESS, weight);

		sample.window.size = MAX_STACK_SIZE;
		replay_data_add_sample(&fixture->replay.data, &sample);
		buffer_printf(&expected, "%d target %s\n", (int)weight,
			      weight == 1 ? "[truncated];[unknown]" : SLOW_PATH);
	}
	poll_batch(fixture);
	unblock_slow_file(fixture);
	assert_string_equal(finish_pipeline(fixture), buffer_get_string(&expected));
}

/* Appends a segment of a wait. Only the first, without SAMPLE_WAIT_CONTINUES, has a stack. */
static void add_wait_segment(struct fixture *fixture, uint64_t address, uint64_t weight,
			     uint32_t flags)
{
	struct replay_sample sample = create_sample(fixture, TARGET_PID, address, weight);

	sample.head.flags = SAMPLE_WAIT | flags;
	sample.head.system_call = SYS_clock_nanosleep;
	sample.head.wait_start_ns = fixture->now_ns;
	if (flags & SAMPLE_WAIT_CONTINUES)
		replay_data_add_sample_header(&fixture->replay.data, sample.head);
	else
		replay_data_add_sample(&fixture->replay.data, &sample);
}

/* If the first wait's segments were output last, they would close the second wait. */
static void test_wait_segments_keep_order_across_exec(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	add_wait_segment(fixture, SLOW_CODE_ADDRESS, 1, SAMPLE_WAIT_IS_OPEN);
	add_wait_segment(fixture, 0, 2, SAMPLE_WAIT_CONTINUES);
	add_exec(fixture, TARGET_PID, "successor", FAST_PATH);
	add_wait_segment(fixture, CODE_ADDRESS, 3, SAMPLE_WAIT_IS_OPEN);
	add_sample(fixture, TARGET_PID, CODE_ADDRESS, 4);
	poll_batch(fixture);
	unblock_slow_file(fixture);
	add_wait_segment(fixture, 0, 5, SAMPLE_WAIT_CONTINUES | SAMPLE_WAIT_IS_OPEN);
	add_wait_segment(fixture, 0, 6, SAMPLE_WAIT_CONTINUES);
	assert_string_equal(finish_pipeline(fixture), "4 successor /fast\n"
						      "1 target /slow sleep\n"
						      "2 target /slow sleep\n"
						      "3 successor /fast sleep\n"
						      "5 successor /fast sleep\n"
						      "6 successor /fast sleep\n");
}

static void test_wait_follows_its_deferred_wake(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	add_process_record(fixture, RECORD_FORK, OTHER_PID, "child")->parent_pid = TARGET_PID;

	struct replay_sample wake = create_sample(fixture, OTHER_PID, SLOW_CODE_ADDRESS, 0);
	struct replay_sample wait = create_sample(fixture, TARGET_PID, CODE_ADDRESS, 1);

	wake.head.flags |= SAMPLE_WAKE;
	wait.head.flags |= SAMPLE_WAIT;
	wait.head.system_call = SYS_clock_nanosleep;
	wait.head.waker = wake_make_key(wake.head.tid, wake.head.header.time_ns);
	replay_data_add_sample(&fixture->replay.data, &wake);
	replay_data_add_sample(&fixture->replay.data, &wait);
	add_sample(fixture, TARGET_PID, CODE_ADDRESS, 2);
	poll_batch(fixture);
	unblock_slow_file(fixture);
	assert_string_equal(finish_pipeline(fixture), "2 target /fast\n"
						      "1 target /fast waker=/slow sleep\n");
}

static void add_runtime_sample(struct fixture *fixture, uint32_t pid, uint64_t address,
			       uint64_t weight)
{
	struct replay_sample sample = create_sample(fixture, pid, address, weight);

	sample.section = (struct section_header){
		.type = SECTION_PYTHON, .flags = SECTION_IS_INCREMENTAL, .size = 64};
	replay_data_add_sample(&fixture->replay.data, &sample);
}

static void test_runtime_samples_keep_order_within_process(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	add_process_record(fixture, RECORD_FORK, OTHER_PID, "child")->parent_pid = TARGET_PID;
	add_runtime_sample(fixture, TARGET_PID, SLOW_CODE_ADDRESS, 1);
	add_runtime_sample(fixture, TARGET_PID, CODE_ADDRESS, 2);
	add_runtime_sample(fixture, OTHER_PID, CODE_ADDRESS, 3);
	poll_batch(fixture);
	unblock_slow_file(fixture);
	assert_string_equal(finish_pipeline(fixture), "3 child /fast\n"
						      "1 target /slow\n"
						      "2 target /fast\n");
}

static void add_kernel_sample(struct fixture *fixture, uint64_t address, uint64_t weight)
{
	struct replay_sample sample = create_sample(fixture, TARGET_PID, address, weight);

	sample.kernel_stack = &KERNEL_ADDRESS;
	sample.kernel_depth = 1;
	replay_data_add_sample(&fixture->replay.data, &sample);
}

static void add_freed_kernel_code(struct fixture *fixture, const char *name)
{
	struct freed_code_record *freed = replay_data_add_record(
		&fixture->replay.data, create_header(fixture, RECORD_KERNEL_CODE_FREED, 0),
		sizeof(*freed));

	freed->address = KERNEL_ADDRESS;
	freed->size = 16;
	snprintf(freed->name, sizeof(freed->name), "%s", name);
}

static void test_deferred_sample_keeps_name_of_freed_kernel_code(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);
	add_kernel_sample(fixture, SLOW_CODE_ADDRESS, 1);
	add_freed_kernel_code(fixture, "first_program");
	add_kernel_sample(fixture, SLOW_CODE_ADDRESS, 2);
	add_freed_kernel_code(fixture, "second_program");
	add_kernel_sample(fixture, CODE_ADDRESS, 3);
	poll_batch(fixture);
	unblock_slow_file(fixture);
	assert_string_equal(finish_pipeline(fixture), "3 target /fast;kernel_function\n"
						      "1 target /slow;first_program\n"
						      "2 target /slow;second_program\n");
}

static void test_kernel_frame_limit_counts_as_truncation(void **state)
{
	struct fixture *fixture = *state;

	start_pipeline(fixture, false);

	struct replay_sample sample = create_sample(fixture, TARGET_PID, CODE_ADDRESS, 1);

	sample.kernel_stack = (const uint64_t[]){KERNEL_ADDRESS, KERNEL_FRAMES_OMITTED};
	sample.kernel_depth = 2;
	sample.head.flags |= SAMPLE_KERNEL_STACK_TRUNCATED;
	replay_data_add_sample(&fixture->replay.data, &sample);
	assert_string_equal(finish_pipeline(fixture),
			    "1 target /fast;[truncated];kernel_function\n");
	assert_int_equal(fixture->last_status, STACK_KERNEL_FRAME_LIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PIPELINE_TEST(test_deferred_sample_is_overtaken_and_limits_flush_time),
		PIPELINE_TEST(test_deferred_sample_keeps_its_address_space),
		PIPELINE_TEST(test_reused_pid_does_not_rename_deferred_sample),
		PIPELINE_TEST(test_sample_during_exec_waits_for_exec_record),
		PIPELINE_TEST(test_deferred_sample_is_truncated_at_timeout_or_end),
		PIPELINE_TEST(test_size_limit_completes_oldest_sample),
		PIPELINE_TEST(test_wait_segments_keep_order_across_exec),
		PIPELINE_TEST(test_wait_follows_its_deferred_wake),
		PIPELINE_TEST(test_runtime_samples_keep_order_within_process),
		PIPELINE_TEST(test_deferred_sample_keeps_name_of_freed_kernel_code),
		PIPELINE_TEST(test_kernel_frame_limit_counts_as_truncation),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
