#include "pipeline/wait_builder.h"

#include <unistd.h>

#include "unit.h"

/* `frames` is root first. A frame is "FUNCTION", "FUNCTION@MODULE" or "FUNCTION@SCRIPT.py". */
static stack_id add_stack(struct profile *profile, const char *frames)
{
	scoped(memory) char *copy = alloc_string(frames);
	scoped(vector) VECTOR(frame_id) ids = {};

	for (char *rest = copy, *path; (path = strsep(&rest, ";"));) {
		struct frame frame = {.name = profile_add_string(profile, strsep(&path, "@"))};
		string_id file = profile_add_string(profile, path ?: "/bin/app");

		if (path && strstr(path, ".py")) {
			frame.kind = FRAME_INTERPRETED;
			frame.file = file;
		} else {
			frame.module = profile_add_module(profile, &(struct module){.path = file});
		}
		vector_push(&ids, profile_add_frame(profile, &frame));
	}
	return profile_add_stack(profile, ids.items, ids.count);
}

static void test_well_known_frames_decide_kind_and_lock(void **state)
{
	static const struct {
		const char *frames;
		enum wait_kind initial_kind;
		enum wait_kind expected_kind;
		const char *expected_lock;
	} cases[] = {
		{"main;pthread_mutex_lock", WAIT_LOCK, WAIT_LOCK},
		{"worker;pthread_cond_wait", WAIT_LOCK, WAIT_CONDITION},
		{"pthread_cond_wait;__pthread_mutex_cond_lock", WAIT_LOCK, WAIT_LOCK},
		{"0x1@/usr/bin/python3.11;pthread_cond_timedwait", WAIT_LOCK, WAIT_LOCK, "GIL"},
		{"0x1@/usr/bin/python3.11;pool@/lib/libblas.so;pthread_cond_wait", WAIT_LOCK,
		 WAIT_CONDITION},
		{"Condition.wait@/lib/threading.py;sem_wait", WAIT_LOCK, WAIT_CONDITION},
		{"_worker@/futures/thread.py;task@/app.py;sem_wait", WAIT_LOCK, WAIT_LOCK},
		{"native_sleep;gvl_acquire_common;pthread_cond_wait", WAIT_LOCK, WAIT_LOCK, "GVL"},
		{"ObjectMonitor::enter(JavaThread*);pthread_cond_wait", WAIT_LOCK, WAIT_LOCK,
		 "monitor"},
		{"ObjectMonitor::wait(long);pthread_cond_wait", WAIT_LOCK, WAIT_CONDITION},
		{"XactLockTableWait;ProcSleep;WaitLatch;epoll_wait", WAIT_NETWORK, WAIT_LOCK,
		 "transaction"},
		{"WalWriterMain;WaitLatch;epoll_wait", WAIT_NETWORK, WAIT_CONDITION},
		{"secure_read;WaitEventSetWait;epoll_wait", WAIT_NETWORK, WAIT_NETWORK},
		{"ProcSleep;write", WAIT_DISK, WAIT_DISK},
	};
	scoped(profile) struct profile *profile = profile_create();

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct wait_class result = wait_frames_classify(
			profile, add_stack(profile, cases[i].frames), cases[i].initial_kind);

		if (result.kind != cases[i].expected_kind ||
		    strcmp(result.lock_name ?: "", cases[i].expected_lock ?: "") != 0)
			fail_msg("%s: got kind %s and lock '%s'", cases[i].frames,
				 wait_kind_get_name(result.kind), result.lock_name ?: "");
	}
}

static void test_waker_and_lock_survive_profile_clear(void **state)
{
	scoped(profile) struct profile *profile = profile_create();
	struct wait_builder builder = {.profile = profile};
	struct thread owner = {profile_add_process(profile, &(struct process){.pid = 7}), 8,
			       profile_add_string(profile, "owner")};
	struct queued_sample first = {
		.tid = gettid(), .flags = SAMPLE_WAIT_IS_OPEN, .lock = {0x1040, "shards", 0x40}};
	struct queued_sample last = {.tid = gettid(),
				     .flags = SAMPLE_WAIT_CONTINUES | SAMPLE_WAIT_WAS_SWEPT,
				     .runnable_ns = 10,
				     .waker = wake_make_key(8, 500)};
	struct sample sample = {.weight = 100, .wait = WAIT_LOCK};

	sample.stack = add_stack(profile, "acquire");
	wait_builder_complete(&builder, &first, sample);
	wait_builder_add_wake(
		&builder, &(struct queued_sample){.sample.time_ns = 500, .tid = 8},
		(struct related){profile_add_thread(profile, &owner), add_stack(profile, "a;b")});
	wait_builder_clear_profile(&builder);
	sample.stack = 0;

	struct wait_parts parts = wait_builder_complete(&builder, &last, sample);
	const struct related *waker = profile_get_related(profile, parts.blocked.related);

	assert_int_equal(parts.blocked.weight, 90);
	assert_int_equal(parts.blocked.stack, add_stack(profile, "acquire"));
	assert_string_equal(
		profile_get_string(profile, wait_labels_find_lock(profile, parts.blocked.labels)),
		"shards+0x40");
	assert_int_equal(waker->stack, add_stack(profile, "a;b"));
	assert_string_equal(
		profile_get_string(profile, profile_get_thread(profile, waker->thread)->name),
		"owner");
	assert_int_equal(parts.runnable.related, 0);
	assert_null(builder.wakes.entries);
	wait_builder_deinit(&builder);
}

static void test_sweep_after_wake_leaves_only_runnable_part_open(void **state)
{
	scoped(profile) struct profile *profile = profile_create();
	struct wait_builder builder = {.profile = profile};
	struct queued_sample queued = {.flags = SAMPLE_WAIT_IS_OPEN | SAMPLE_WAIT_IS_EXACT,
				       .runnable_ns = 30,
				       .waker.kind = WAKER_TIMER};
	struct wait_parts parts = wait_builder_complete(
		&builder, &queued,
		(struct sample){
			.weight = 100, .stack = add_stack(profile, "nap"), .wait = WAIT_SLEEP});

	assert_int_equal(parts.blocked.wait_flags, WAIT_IS_EXACT);
	assert_int_equal(parts.blocked.waker, WAKER_TIMER);
	assert_int_equal(parts.runnable.wait_flags, WAIT_IS_EXACT | WAIT_HAS_LATER_SEGMENT);
	assert_int_equal(parts.runnable.time_ns, 70);
	wait_builder_deinit(&builder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_well_known_frames_decide_kind_and_lock),
		cmocka_unit_test(test_waker_and_lock_survive_profile_clear),
		cmocka_unit_test(test_sweep_after_wake_leaves_only_runnable_part_open),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
