/* Each way in which a demangler can fail ends only its own call, on any thread. */
#include "symbol/guarded_call.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/buffer.h"
#include "unit.h"

static void loop_forever(void *context)
{
	for (volatile bool is_running = true; is_running;)
		;
}

static void write_to_protected_page(void *page)
{
	*(volatile char *)page = 1;
}

static void overflow_stack(void *context)
{
	void (*volatile recurse)(void *) = overflow_stack;

	recurse(context);
	recurse(context);
}

static void exhaust_arena(void *context)
{
	for (size_t i = 0; i < 1024; i++)
		guarded_malloc(1 << 20);
}

static void grow_string(void *result)
{
	char *text = guarded_malloc(sizeof("kept"));

	memcpy(text, "kept", sizeof("kept"));
	*(char **)result = guarded_realloc(text, 1 << 20);
}

/* Returns context if every failing call was abandoned and the next call succeeded. */
static void *run_failing_calls(void *context)
{
	void (*const functions[])(void *) = {loop_forever, write_to_protected_page, overflow_stack,
					     exhaust_arena};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(functions); i++) {
		char *text = nullptr;

		if (guarded_call(functions[i % ARRAY_SIZE(functions)], context) ||
		    !guarded_call(grow_string, &text) || strcmp(text, "kept") != 0)
			return nullptr;
	}
	return context;
}

static void test_failures_are_contained(void **state)
{
	void *page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigset_t all_signals;
	pthread_attr_t attributes;
	pthread_t thread;
	void *result;

	assert_ptr_equal(run_failing_calls(page), page);
	sigfillset(&all_signals);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all_signals);
	assert_int_equal(pthread_create(&thread, &attributes, run_failing_calls, page), 0);
	pthread_attr_destroy(&attributes);
	pthread_join(thread, &result);
	assert_ptr_equal(result, page);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(test_failures_are_contained)};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
