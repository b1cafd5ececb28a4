/* Tests the line service with a faulty child. This program also runs as that child. */
#include "symbol/line_service.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "symbol/child/protocol.h"
#include "unit.h"

/* The queried address selects the child's behavior. */
enum behavior {
	RESPOND,
	CRASH,
	HANG,
	HANG_AT_CLOSE,
	MALFORMED_REPLY,
	HUGE_COUNT,
	UNKNOWN_STRING,
	DUPLICATE_RESULT
};

static void send_reply(const void *data, size_t size)
{
	send(CHILD_SOCKET_FD, data, size, 0);
}

static void send_result(uint32_t count, uint32_t string)
{
	struct __attribute__((packed)) {
		uint8_t kind;
		uint32_t count;
		struct source_line line;
	} record = {REPLY_RESULT, count, {string, string, 42}};

	send_reply(&record, sizeof(record));
}

static void simulate_behavior(enum behavior behavior)
{
	if (behavior == CRASH)
		_exit(EXIT_FAILURE);
	if (behavior == HANG && read(CHILD_PARENT_DEATH_FD, &(char){0}, 1) <= 0)
		_exit(EXIT_FAILURE);
	if (behavior == MALFORMED_REPLY)
		send_reply("\xff\xff", 2);
	send_result(behavior == HUGE_COUNT ? UINT32_MAX : 1, behavior == UNKNOWN_STRING ? 99 : 1);
	if (behavior == DUPLICATE_RESULT)
		send_result(1, 1);
}

static int run_fake_child(void)
{
	static const char string[] = {REPLY_STRING, 't', 'e', 'x', 't', '\0'};
	bool hangs_on_close = false;
	struct request request;

	send_reply(string, sizeof(string));
	while (recv(CHILD_SOCKET_FD, &request, sizeof(request), 0) > 0) {
		for (uint32_t i = 0; i < request.count; i++) {
			simulate_behavior(request.queries[i].address);
			hangs_on_close |= request.queries[i].address == HANG_AT_CLOSE;
		}
		if (!request.count && hangs_on_close)
			simulate_behavior(HANG);
		if (!request.count)
			send_reply((uint8_t[1 + sizeof(uint32_t)]){REPLY_RESULT},
				   1 + sizeof(uint32_t));
	}
	_exit(EXIT_SUCCESS);
}

struct fixture {
	struct sink sink;
	struct profile *profile;
	struct line_service *service;
	int event_count;
};

static struct error *count_event(struct sink *sink, const struct event *event)
{
	container_of(sink, struct fixture, sink)->event_count += event->kind == EVENT_SYMBOLS;
	return nullptr;
}

static int set_up(void **state)
{
	struct line_service_options options = {.lines = true, .symbols = true};
	struct fixture *fixture = *state = NEW(struct fixture);

	fixture->sink.accept = count_event;
	fixture->profile = profile_create();
	fixture->service = line_service_create(&options, fixture->profile, &fixture->sink);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	line_service_destroy(fixture->service);
	profile_destroy(fixture->profile);
	free(fixture);
	return 0;
}

static module_id add_module(struct fixture *fixture, const char *path)
{
	struct module module = {.path = profile_add_string(fixture->profile, path),
				.build_id = profile_add_bytes(fixture->profile, "\0id", 3)};

	return profile_add_module(fixture->profile, &module);
}

static void query_file(struct fixture *fixture, const char *path, enum behavior behavior,
		       int query_count)
{
	scoped(elf_file) struct elf_file *elf = debug_file_open(AT_FDCWD, "/bin/sh");
	uint32_t file = line_service_add_file(fixture->service, add_module(fixture, path), elf,
					      &(struct debug_files){0});

	while (query_count--)
		line_service_query_frame(fixture->service, file,
					 &(struct frame){.address = behavior});
	line_service_drop_file(fixture->service, file);
}

static void finish_service(struct fixture *fixture, uint64_t seconds)
{
	assert_no_error(line_service_finish(fixture->service,
					    clock_get_time_ns() + seconds * NS_PER_SECOND));
}

static void assert_resolved(struct fixture *fixture, const char *path, enum behavior behavior,
			    const char *file)
{
	struct source_lines lines =
		profile_get_lines(fixture->profile, add_module(fixture, path), behavior);

	assert_int_equal(lines.count, 1);
	assert_int_equal(lines.lines[0].function, 0); /* the frame had a name */
	assert_string_equal(profile_get_string(fixture->profile, lines.lines[0].file), file);
}

static void test_results_are_stored_after_profile_clear(void **state)
{
	struct fixture *fixture = *state;

	query_file(fixture, "good", RESPOND, 30000);
	assert_no_error(line_service_poll(fixture->service));
	profile_clear(fixture->profile);
	add_module(fixture, "takes the old id");
	finish_service(fixture, 60);
	assert_int_equal(fixture->event_count, 30000);
	assert_resolved(fixture, "good", RESPOND, "text");
	assert_null(line_service_totals(fixture->service).error_message);
}

static void test_failing_file_does_not_affect_other_files(void **state)
{
	struct fixture *fixture = *state;

	query_file(fixture, "crash", CRASH, 3);
	query_file(fixture, "garbage", MALFORMED_REPLY, 1);
	query_file(fixture, "huge", HUGE_COUNT, 1);
	query_file(fixture, "unknown", UNKNOWN_STRING, 1);
	query_file(fixture, "good", DUPLICATE_RESULT, 1);
	finish_service(fixture, 60);
	assert_int_equal(fixture->event_count, 2);
	assert_resolved(fixture, "unknown", UNKNOWN_STRING, "");
	assert_resolved(fixture, "good", DUPLICATE_RESULT, "text");
	assert_int_equal(line_service_totals(fixture->service).unresolved_count, 5);
	assert_non_null(
		strstr(line_service_totals(fixture->service).error_message, "memory on crash"));
}

static void test_hanging_file_is_postponed(void **state)
{
	struct fixture *fixture = *state;

	query_file(fixture, "hang", HANG, 1);
	query_file(fixture, "good", RESPOND, 1);
	finish_service(fixture, 3);
	assert_resolved(fixture, "good", RESPOND, "text");
	assert_int_equal(line_service_totals(fixture->service).unresolved_count, 1);
	assert_non_null(line_service_totals(fixture->service).error_message);
}

static void test_close_timeout_is_not_attributed_to_next_file(void **state)
{
	struct fixture *fixture = *state;

	query_file(fixture, "silent", HANG_AT_CLOSE, 1);
	finish_service(fixture, 60);
	query_file(fixture, "good", RESPOND, 1);
	finish_service(fixture, 60);
	assert_resolved(fixture, "silent", HANG_AT_CLOSE, "text");
	assert_resolved(fixture, "good", RESPOND, "text");
	assert_null(line_service_totals(fixture->service).error_message);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_results_are_stored_after_profile_clear, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(test_failing_file_does_not_affect_other_files,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_hanging_file_is_postponed, set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_close_timeout_is_not_attributed_to_next_file,
						set_up, tear_down),
	};

	return argc > 1 ? run_fake_child() : cmocka_run_group_tests(tests, nullptr, nullptr);
}
