#include <unistd.h>

#include "pipeline/open_waits.h"
#include "unit.h"

enum { NO_SUCH_THREAD = 1 << 30 };

static bool is_open(struct open_waits *waits, uint32_t tid)
{
	struct sample segment = {0};

	open_waits_continue(waits, tid, false, &segment);
	return segment.stack;
}

static void test_waits_of_exited_threads_are_removed(void **state)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(profile) struct profile *next = profile_create();
	frame_id frame = profile_add_marker(profile, "sleep");
	struct sample first = {.stack = profile_add_stack(profile, &frame, 1)};
	struct open_waits waits = {0};

	open_waits_begin(&waits, gettid(), &first);
	open_waits_begin(&waits, NO_SUCH_THREAD, &first);
	open_waits_move_to_profile(&waits, profile, next);
	assert_true(is_open(&waits, NO_SUCH_THREAD));
	open_waits_move_to_profile(&waits, next, profile);
	assert_false(is_open(&waits, NO_SUCH_THREAD));
	assert_true(is_open(&waits, gettid()));
	open_waits_deinit(&waits);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_waits_of_exited_threads_are_removed),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
