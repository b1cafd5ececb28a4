/* Tests the process table with synthetic records. Snapshots are of the test's own process. */
#include "unit.h"

#include "base/clock.h"
#include "process/process_table.h"

/* No real process has these ids. */
enum { PARENT = 5000001, CHILD, CODE = 0x10000, MORE_CODE = 0x20000 };

static struct io_worker_pool *io_worker_pool;
static struct binary_set *binaries;
static struct process_table *table;

static int set_up(void **state)
{
	assert_no_error(io_worker_pool_create(&io_worker_pool));
	binaries = binary_set_create(io_worker_pool, &live_process_access, nullptr);
	table = process_table_create(&(struct process_table_options){
		io_worker_pool, &live_process_access, binaries, true});
	return 0;
}

static void finish_jobs(void)
{
	while (!io_worker_pool_wait_until_idle(io_worker_pool))
		continue;
}

static void apply_snapshots(void)
{
	finish_jobs();
	process_table_advance(table, clock_get_time_ns());
	finish_jobs();
}

static int tear_down(void **state)
{
	apply_snapshots();
	process_table_destroy(table);
	binary_set_expire(binaries, UINT64_MAX);
	finish_jobs();
	binary_set_destroy(binaries);
	io_worker_pool_destroy(io_worker_pool);
	return 0;
}

static struct record_header make_header(enum record_kind kind, uint32_t pid)
{
	return (struct record_header){.kind = kind, .pid = pid, .time_ns = clock_get_time_ns()};
}

static void apply_record(enum record_kind kind, uint32_t pid)
{
	struct process_record record = {make_header(kind, pid),
					pid,
					PARENT,
					.start_ns = 1,
					.cgroup_names_size = 4,
					.comm = "app",
					.cgroup_names = "b\0a"};

	process_table_apply(table, &record.header);
}

static void map_code(uint32_t pid, uint64_t start)
{
	scoped(memory) struct mapping_record *record = alloc_zeroed(1, sizeof(*record) + 1);

	*record = (struct mapping_record){make_header(RECORD_MAPPING, pid), start, start + 16};
	process_table_apply(table, &record->header);
}

static struct live_process *sample_thread(uint32_t pid, uint32_t tid)
{
	struct sample_header sample = {make_header(RECORD_SAMPLE, pid), .tid = tid,
				       .flags = SAMPLE_HAS_USER_STATE, .comm = "app"};

	return process_table_find(table, &sample);
}

static bool has_code(uint32_t pid, uint64_t address)
{
	struct mapping found;

	return address_space_find(live_process_get_space(sample_thread(pid, pid)), address, &found);
}

static void start_parent(void)
{
	process_table_expect(table, PARENT);
	apply_record(RECORD_NEW_IMAGE, PARENT);
	map_code(PARENT, CODE);
	apply_record(RECORD_EXEC, PARENT);
}

static void test_fork_copies_and_exec_replaces_mappings(void **state)
{
	start_parent();
	apply_record(RECORD_FORK, CHILD);
	map_code(PARENT, MORE_CODE);
	assert_true(has_code(CHILD, CODE) && !has_code(CHILD, MORE_CODE));
	apply_record(RECORD_NEW_IMAGE, CHILD);
	map_code(CHILD, MORE_CODE);
	apply_record(RECORD_EXEC, CHILD);
	assert_true(!has_code(CHILD, CODE) && has_code(CHILD, MORE_CODE) && has_code(PARENT, CODE));
	assert_string_equal(buffer_get_string(&sample_thread(CHILD, CHILD)->cgroup), "/a/b");
	assert_false(process_table_awaits_snapshots(table));
}

static void test_untracked_and_reused_pids_are_ignored(void **state)
{
	start_parent();
	map_code(CHILD, CODE);
	apply_record(RECORD_EXIT, PARENT);
	apply_record(RECORD_NEW_IMAGE, PARENT);
	map_code(PARENT, MORE_CODE);
	assert_true(has_code(PARENT, CODE) && !has_code(PARENT, MORE_CODE));
	assert_false(has_code(CHILD, CODE));
}

static void test_exited_process_is_removed_after_grace_period(void **state)
{
	start_parent();

	struct live_process *process = live_process_hold(sample_thread(PARENT, PARENT));

	apply_record(RECORD_EXIT, PARENT);
	process_table_advance(table, process->exited_ns + NS_PER_MS);
	assert_int_equal(process->references, 2);
	process_table_advance(table, process->exited_ns + 2 * NS_PER_SECOND);
	assert_int_equal(process->references, 1);
	live_process_drop(process);
}

static void test_gap_invalidates_mappings_and_rereads_proc(void **state)
{
	apply_record(RECORD_JOIN, getpid());
	map_code(getpid(), CODE);
	apply_snapshots();
	assert_true(has_code(getpid(), CODE) && has_code(getpid(), (uintptr_t)apply_snapshots));
	apply_record(RECORD_GAP_BEGIN, 0);
	assert_false(has_code(getpid(), (uintptr_t)apply_snapshots));
	apply_record(RECORD_GAP_END, 0);
	assert_false(has_code(getpid(), CODE));
	apply_snapshots();
	assert_true(!has_code(getpid(), CODE) && has_code(getpid(), (uintptr_t)apply_snapshots));
}

static void assert_snapshot_is_dropped_by(enum record_kind first, enum record_kind second)
{
	struct mapping found;

	apply_record(RECORD_JOIN, getpid());

	struct address_space *old_space =
		address_space_hold(sample_thread(getpid(), getpid())->space);

	apply_record(first, getpid());
	apply_record(second, getpid());
	apply_snapshots();
	assert_false(address_space_is_pending(old_space));
	assert_false(address_space_find(old_space, (uintptr_t)apply_snapshots, &found));
	address_space_drop(old_space);
}

static void test_snapshot_is_discarded_after_exec(void **state)
{
	assert_snapshot_is_dropped_by(RECORD_NEW_IMAGE, RECORD_EXEC);
}

static void test_snapshot_is_discarded_after_gap(void **state)
{
	assert_snapshot_is_dropped_by(RECORD_GAP_BEGIN, RECORD_GAP_END);
}

static void test_snapshot_is_retried_through_another_thread(void **state)
{
	sample_thread(getpid(), CHILD);
	apply_snapshots();
	assert_true(has_code(getpid(), (uintptr_t)apply_snapshots));
}

static void test_mapping_count_is_bounded(void **state)
{
	start_parent();
	for (uint64_t i = 300000; i; i--)
		map_code(PARENT, MORE_CODE + i * 32);
	assert_in_range(sample_thread(PARENT, PARENT)->space->mappings.count, 1, 100000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_fork_copies_and_exec_replaces_mappings),
		TEST(test_untracked_and_reused_pids_are_ignored),
		TEST(test_exited_process_is_removed_after_grace_period),
		TEST(test_gap_invalidates_mappings_and_rereads_proc),
		TEST(test_snapshot_is_discarded_after_exec),
		TEST(test_snapshot_is_discarded_after_gap),
		TEST(test_snapshot_is_retried_through_another_thread),
		TEST(test_mapping_count_is_bounded),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
