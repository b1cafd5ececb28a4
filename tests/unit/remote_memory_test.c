/* Tests the asynchronous reader on this process's own memory. */
#include "process/remote_memory.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "unit.h"

constexpr size_t MAPPED_SIZE = 2 * MAX_REMOTE_PAGE_COUNT * REMOTE_PAGE_SIZE;

struct fixture {
	struct live_process process;
	struct remote_memory memory;
	char *bytes; /* MAPPED_SIZE bytes, followed by an unreadable page */
};

static int create_fixture(void **state)
{
	struct fixture *fixture = *state = NEW(struct fixture);

	fixture->process.pid = fixture->process.tid = getpid();
	fixture->memory.access = &live_process_access;
	fixture->memory.process = &fixture->process;
	assert_no_error(io_worker_pool_create(&fixture->memory.io_worker_pool));
	fixture->bytes = mmap(nullptr, MAPPED_SIZE + getpagesize(), PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return mprotect(fixture->bytes, MAPPED_SIZE, PROT_READ | PROT_WRITE);
}

static int destroy_fixture(void **state)
{
	scoped(memory) struct fixture *fixture = *state;

	remote_memory_deinit(&fixture->memory);
	assert_true(io_worker_pool_wait_until_idle(fixture->memory.io_worker_pool));
	io_worker_pool_destroy(fixture->memory.io_worker_pool);
	return munmap(fixture->bytes, MAPPED_SIZE + getpagesize());
}

static void wait_for_tasks(struct fixture *fixture)
{
	remote_memory_flush(&fixture->memory);
	while (fixture->memory.running_job)
		io_worker_pool_wait_until_idle(fixture->memory.io_worker_pool);
}

static enum read_status read_text(struct fixture *fixture, size_t offset, uint64_t min_time_ns,
				  char out[static 4])
{
	return remote_memory_read(&fixture->memory, (uintptr_t)fixture->bytes + offset, 4,
				  min_time_ns, out);
}

static void test_pages_are_cached_until_newer_copy_is_requested(void **state)
{
	constexpr size_t OFFSET = REMOTE_PAGE_SIZE - 2; /* spans two pages */
	struct fixture *fixture = *state;
	char text[4];

	memcpy(fixture->bytes + OFFSET, "old", 4);
	assert_int_equal(read_text(fixture, OFFSET, 0, text), READ_PENDING);
	wait_for_tasks(fixture);
	memcpy(fixture->bytes + OFFSET, "new", 4);

	uint64_t change_time_ns = clock_get_time_ns() + 1;

	assert_int_equal(read_text(fixture, OFFSET, change_time_ns, text), READ_PENDING);
	assert_int_equal(read_text(fixture, OFFSET, 0, text), READ_OK);
	assert_string_equal(text, "old");
	wait_for_tasks(fixture);
	assert_int_equal(read_text(fixture, OFFSET, change_time_ns, text), READ_OK);
	assert_string_equal(text, "new");
}

static void test_unreadable_ranges_fail(void **state)
{
	struct fixture *fixture = *state;
	char text[4];

	assert_int_equal(read_text(fixture, MAPPED_SIZE - 2, 0, text), READ_PENDING);
	wait_for_tasks(fixture);
	assert_int_equal(read_text(fixture, MAPPED_SIZE - 2, 0, text), READ_FAILED);
	assert_int_equal(remote_memory_read(&fixture->memory, UINT64_MAX, 4, 0, text), READ_FAILED);
}

static void test_pid_is_not_read_after_exec(void **state)
{
	struct fixture *fixture = *state;
	char text[4];

	fixture->process.replaced_ns = 1;
	assert_int_equal(read_text(fixture, 0, 0, text), READ_PENDING);
	wait_for_tasks(fixture);
	assert_int_equal(read_text(fixture, 0, 0, text), READ_FAILED);
}

static void test_page_count_is_bounded(void **state)
{
	struct fixture *fixture = *state;
	char text[4];

	for (size_t offset = 0; offset < MAPPED_SIZE; offset += REMOTE_PAGE_SIZE)
		assert_int_equal(read_text(fixture, offset, 0, text), READ_PENDING);
	wait_for_tasks(fixture);
	assert_int_equal(read_text(fixture, 0, 0, text), READ_OK);
	assert_int_equal(read_text(fixture, MAPPED_SIZE - 4, 0, text), READ_PENDING);
	wait_for_tasks(fixture);
	assert_int_equal(read_text(fixture, MAPPED_SIZE - 4, 0, text), READ_OK);
	assert_int_equal(read_text(fixture, 0, 0, text), READ_PENDING);
}

struct counting_task {
	struct remote_task task;
	int completed_count, cancelled_count;
};

static void exhaust_job_budget(struct remote_task *task, struct remote_reader *reader)
{
	reader->bytes_read += 1 << 30;
}

static void count_completion(struct remote_task *base, bool is_cancelled)
{
	struct counting_task *task = container_of(base, struct counting_task, task);

	task->completed_count += !is_cancelled;
	task->cancelled_count += is_cancelled;
}

static void test_each_task_is_completed_or_cancelled_once(void **state)
{
	struct fixture *fixture = *state;
	struct counting_task tasks[4];

	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++) {
		tasks[i] = (struct counting_task){{exhaust_job_budget, count_completion}};
		remote_memory_submit(&fixture->memory, &tasks[i].task);
		if (i == 1)
			wait_for_tasks(fixture);
		if (i == 2)
			remote_memory_flush(&fixture->memory);
	}
	remote_memory_deinit(&fixture->memory);
	while (!io_worker_pool_wait_until_idle(fixture->memory.io_worker_pool))
		;
	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++) {
		assert_int_equal(tasks[i].completed_count, i < 2);
		assert_int_equal(tasks[i].cancelled_count, i >= 2);
	}
}

#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, create_fixture, destroy_fixture)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(test_pages_are_cached_until_newer_copy_is_requested),
		FIXTURE_TEST(test_unreadable_ranges_fail),
		FIXTURE_TEST(test_pid_is_not_read_after_exec),
		FIXTURE_TEST(test_page_count_is_bounded),
		FIXTURE_TEST(test_each_task_is_completed_or_cancelled_once),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
