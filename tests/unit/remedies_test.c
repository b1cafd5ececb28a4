/* Each cause of a defect has its own remedy. */
#include "unit.h"

#include "pipeline/truncation_cause.h"
#include "session/remedies.h"

static const char *get_truncation_remedy(enum stack_status status, uint32_t max_stack_size)
{
	return remedy_get_for_truncation(
		&(struct summary){.main_truncation = status},
		&(struct capture_options){.max_stack_size = max_stack_size});
}

static void test_each_truncation_status_has_distinct_remedy(void **state)
{
	for (int status = STACK_TOO_DEEP; status < STACK_STATUS_COUNT; status++) {
		const char *remedy = get_truncation_remedy(status, 1024);

		assert_non_null(remedy);
		assert_int_equal(!!strstr(remedy, "--max-stack-size"), status == STACK_TOO_DEEP);
		for (int other = STACK_TOO_DEEP; other < status; other++)
			assert_string_not_equal(remedy, get_truncation_remedy(other, 1024));
	}
	assert_null(strstr(get_truncation_remedy(STACK_TOO_DEEP, MAX_STACK_SIZE), "raise"));
}

static bool is_install_suggested(const char *path)
{
	scoped(memory) char *remedy =
		remedy_format_for_unnamed_file(path, &(struct recorder_options){0});

	return strstr(remedy, "install");
}

static void test_debug_symbols_are_not_suggested_for_interpreters(void **state)
{
	assert_true(is_install_suggested("/usr/lib/libruby-3.1.so.3.1.2"));
	assert_false(is_install_suggested("/usr/bin/perl"));
	assert_true(is_install_suggested("/usr/sbin/php-fpm8.2"));
	assert_false(is_install_suggested("/usr/lib/libluajit-5.1.so.2"));
	assert_true(is_install_suggested("/usr/bin/perlin-noise"));
	assert_true(is_install_suggested("/opt/ruby/server"));
}

static struct error *discard_event(struct sink *sink, const struct event *event)
{
	return nullptr;
}

static void test_summary_names_each_unsupported_runtime_once(void **state)
{
	static const char *const paths[] = {"/usr/bin/perl",	  "/usr/lib/libperl.so.5.36",
					    "/usr/bin/lua5.4",	  "/usr/bin/php8.2",
					    "/opt/libcoreclr.so", "/opt/erts/bin/beam.smp",
					    "/usr/bin/dash"};
	static const char *const expected[] = {"Perl", "Lua", ".NET", "BEAM (Erlang, Elixir)"};
	scoped(profile) struct profile *profile = profile_create();
	struct sink output = {.accept = discard_event};
	scoped(sink) struct sink *sink =
		summary_sink_create(profile, &output, nullptr, nullptr, nullptr);

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct module module = {.path = profile_add_string(profile, paths[i])};
		frame_id frame = profile_add_frame(
			profile, &(struct frame){.module = profile_add_module(profile, &module),
						 .name = profile_add_string(profile, "run")});
		struct sample sample = {.stack = profile_add_stack(profile, &frame, 1)};

		assert_null(sink_send(sink, &(struct event){EVENT_SAMPLE, .sample = sample}));
	}
	assert_null(sink_signal(sink, EVENT_END));

	const char *const *languages = summary_sink_get_summary(sink)->unsupported_languages;

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		assert_string_equal(languages[i], expected[i]);
	assert_null(languages[ARRAY_SIZE(expected)]);
}

static void test_lower_frequency_is_not_suggested_for_lost_waits(void **state)
{
	struct summary summary = {.lost[LOSS_RING_FULL] = 10};

	assert_non_null(strstr(remedy_get_for_loss(&summary, &(struct capture_options){0}), "-F"));
	summary.lost_waits = 9;
	assert_null(strstr(remedy_get_for_loss(&summary, &(struct capture_options){0}), "-F"));
}

static void test_truncation_is_classified_by_cause(void **state)
{
	static uint64_t stack_pointers[MAX_UNWOUND_FRAMES] = {0x10100};
	struct sample_record record = {
		.window_count = 1,
		.windows = {{.address = 0x10000, .size = 4096, .flags = WINDOW_CAPPED}}};
	struct unwind_result result = {
		.status = STACK_TOO_DEEP, .stack_pointers = stack_pointers, .count = 1};
	struct address_space *space = address_space_create();

#define ASSERT_CAUSE(max_stack_size, expected)                                               \
	assert_int_equal(truncation_cause_classify(&record, &result, space, max_stack_size), \
			 expected)
	ASSERT_CAUSE(4096, STACK_TOO_DEEP);
	ASSERT_CAUSE(8192, STACK_EXTENT_UNKNOWN);
	result.count = MAX_UNWOUND_FRAMES;
	ASSERT_CAUSE(4096, STACK_FRAME_LIMIT);
	result.status = STACK_NO_MAPPING;
	ASSERT_CAUSE(4096, STACK_MAPPINGS_LOST);
	address_space_map(&space, (struct mapping){.start = 4096, .end = 8192});
	ASSERT_CAUSE(4096, STACK_NO_MAPPING);
	result.status = STACK_NO_FILE;
	ASSERT_CAUSE(4096, STACK_NO_FILE);
	result.pending = true;
	ASSERT_CAUSE(4096, STACK_READ_TIMEOUT);
	address_space_drop(space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_truncation_status_has_distinct_remedy),
		cmocka_unit_test(test_debug_symbols_are_not_suggested_for_interpreters),
		cmocka_unit_test(test_summary_names_each_unsupported_runtime_once),
		cmocka_unit_test(test_lower_frequency_is_not_suggested_for_lost_waits),
		cmocka_unit_test(test_truncation_is_classified_by_cause),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
