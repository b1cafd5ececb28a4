/* PHP's frames among native ones, in the states that last for only a few instructions. */
#include "runtime/php/binary.h"
#include "runtime/php/php.h"
#include "unit.h"

constexpr uint64_t FRAME_ADDRESS = 0x7000;
constexpr size_t MAX_FRAMES = 16;

/* Native functions, each of one byte. Their names are in native_names. */
enum { MAIN = 1, EXECUTE, CALL, RESUME, LOOP, COLD_LOOP, HELPER };

static const char *const native_names[] = {"",	     "main", "execute", "call",
					   "resume", "loop", "cold",	"helper"};
static const struct php_binary binary = {.settings = {1, 96, 104, 168},
					 .loop = {LOOP, 1},
					 .entries = {{EXECUTE, 1}, {CALL, 1}, {RESUME, 1}}};
static struct code_owner interpreter_file = {.serial = 1};

struct test_frame {
	const char *name;
	uint32_t flags;
	uint64_t address; /* 0 selects FRAME_ADDRESS plus its index */
};

/* Leaf first. Each list ends with zero. */
struct test_sample {
	uint64_t native[MAX_FRAMES];
	struct test_frame php[MAX_FRAMES];
	uint64_t register_value;
	enum php_walk_status status;
};

struct fixture {
	struct runtime_host host;
	struct process_settings settings;
	struct runtime_process process;
};

#define TOP(name) {name, PHP_FRAME_IS_TOP}
#define SCRIPT TOP("")

static void destroy_owner(struct runtime_host *host, struct code_owner *owner)
{
	owner->destroy(owner, nullptr);
}

static int attach_runtime(void **state)
{
	struct fixture *fixture = *state = NEW(struct fixture);

	fixture->host.retire = destroy_owner;
	fixture->process =
		(struct runtime_process){.host = &fixture->host, .settings = &fixture->settings};
	php_runtime.attach_process(&fixture->process, (void *)&binary,
				   &(struct code_region){.serial = interpreter_file.serial});
	return 0;
}

static int detach_runtime(void **state)
{
	scoped(memory) struct fixture *fixture = *state;

	php_runtime.detach_process(&fixture->process);
	return 0;
}

static void encode_section(const struct test_sample *sample, struct buffer *out)
{
	struct php_sample head = {binary.settings, sample->status};

	buffer_append(out, &head, sizeof(head));
	for (size_t i = 0; sample->php[i].name; i++) {
		char name[16] = {};
		struct php_frame frame = {.address = sample->php[i].address ?: FRAME_ADDRESS + i,
					  .names[PHP_NAME_FUNCTION] =
						  *sample->php[i].name ? out->size + sizeof(frame) :
									 0,
					  .names_size = sizeof(name),
					  .flags = sample->php[i].flags};

		snprintf(name, sizeof(name), "%s", sample->php[i].name);
		buffer_append(out, &frame, sizeof(frame));
		buffer_append(out, name, sizeof(name));
	}
}

static void format_stack(struct stack_expansion *expansion, struct buffer *out)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(vector) unwound_frames frames = {};

	stack_expansion_finish(expansion, &frames);
	if (expansion->physical.status != STACK_COMPLETE)
		buffer_append_string(out, " [truncated]");
	for (size_t i = frames.count; i--;) {
		struct code_owner *owner = frames.items[i].owner;
		uint64_t address = frames.items[i].address;
		struct naming naming = {profile};

		buffer_printf(
			out, " %s",
			owner == &interpreter_file ?
				native_names[address] :
				profile_get_string(profile,
						   owner->describe(owner, address, &naming).name));
	}
}

/* `expected` lists the frames from the root. */
static void assert_stack(void **state, const char *expected, const struct test_sample *sample)
{
	static const uint64_t stack_pointers[MAX_FRAMES];
	struct unwound_frame frames[MAX_FRAMES];
	struct physical_stack physical = {.frames = frames, .stack_pointers = stack_pointers};
	struct stack_expansion expansion = {};
	uint64_t registers[17] = {sample->register_value};
	scoped(buffer) struct buffer payload = {};
	scoped(buffer) struct buffer actual = {};

	for (; sample->native[physical.count]; physical.count++)
		frames[physical.count] =
			(struct unwound_frame){sample->native[physical.count], &interpreter_file};
	encode_section(sample, &payload);

	struct section_view section = {payload.data, payload.size};
	struct unwind_input input = {.registers = registers, .sections[SECTION_PHP] = section};
	struct runtime_sample runtime_sample = {&(struct sample_header){}, section, &input};

	stack_expansion_begin(&expansion, physical);
	assert_int_equal(php_runtime.expand_stack(&((struct fixture *)*state)->process,
						  &runtime_sample, &expansion),
			 EXPAND_DONE);
	format_stack(&expansion, &actual);
	stack_expansion_deinit(&expansion);
	assert_string_equal(buffer_get_string(&actual) + 1, expected);
}

#define ASSERT_STACK(expected, ...) \
	assert_stack(state, expected, &(struct test_sample){__VA_ARGS__})

static void test_callback_before_during_and_after_its_loop(void **state)
{
	const struct test_frame sort = {"usort", PHP_FRAME_IS_INTERNAL};

	ASSERT_STACK("main execute {main} usort call", {CALL, LOOP, EXECUTE, MAIN},
		     {TOP("compare"), sort, SCRIPT});
	ASSERT_STACK("main execute {main} usort call compare", {LOOP, CALL, LOOP, EXECUTE, MAIN},
		     {TOP("compare"), sort, SCRIPT});
	ASSERT_STACK("main execute {main} usort call compare helper",
		     {HELPER, COLD_LOOP, CALL, LOOP, EXECUTE, MAIN},
		     {TOP("compare"), sort, SCRIPT});
	ASSERT_STACK("main execute {main} usort call loop", {LOOP, CALL, LOOP, EXECUTE, MAIN},
		     {sort, SCRIPT});
}

static void test_destructor_under_a_finished_loop(void **state)
{
	ASSERT_STACK("main execute {main} call loop helper call __destruct",
		     {LOOP, CALL, HELPER, LOOP, CALL, LOOP, EXECUTE, MAIN},
		     {TOP("__destruct"), SCRIPT});
}

static void test_delegators_are_ordered_from_the_outermost(void **state)
{
	ASSERT_STACK("main execute {main} resume outer middle inner",
		     {LOOP, RESUME, LOOP, EXECUTE, MAIN},
		     {TOP("inner"),
		      {"outer", PHP_FRAME_IS_DELEGATOR},
		      {"middle", PHP_FRAME_IS_DELEGATOR},
		      SCRIPT});
	ASSERT_STACK("main execute {main} resume outer middle", {LOOP, RESUME, LOOP, EXECUTE, MAIN},
		     {TOP("middle"),
		      {"outer", PHP_FRAME_IS_DELEGATOR},
		      {"middle", PHP_FRAME_IS_DELEGATOR, FRAME_ADDRESS},
		      SCRIPT});
}

static void test_stale_caller_of_a_generator_is_not_shown(void **state)
{
	ASSERT_STACK("[truncated] resume", {RESUME, LOOP, EXECUTE, MAIN},
		     {TOP("generator"), {"old_caller"}, SCRIPT});
	ASSERT_STACK("[truncated] resume", {RESUME, LOOP, EXECUTE, MAIN}, {TOP("generator")});
	ASSERT_STACK("main execute {main} resume", {RESUME, LOOP, EXECUTE, MAIN}, {SCRIPT});
	ASSERT_STACK("main execute {main} caller resume", {RESUME, LOOP, EXECUTE, MAIN},
		     {TOP("generator"), {"caller"}, SCRIPT}, .register_value = FRAME_ADDRESS + 1);
}

static void test_fiber_follows_its_resumer(void **state)
{
	ASSERT_STACK("{main} Fiber::start {fiber} main call task", {LOOP, CALL, MAIN},
		     {TOP("task"),
		      {"", PHP_FRAME_IS_FIBER_ROOT | PHP_FRAME_IS_INTERNAL},
		      {"Fiber::start", PHP_FRAME_IS_INTERNAL},
		      SCRIPT});
	ASSERT_STACK("{main} Fiber::start {fiber} main helper", {HELPER, MAIN},
		     {{"Fiber::start", PHP_FRAME_IS_INTERNAL}, SCRIPT});
}

static void test_missing_callers_truncate_the_stack(void **state)
{
	ASSERT_STACK("[truncated] outer inner helper", {HELPER, LOOP, EXECUTE, MAIN},
		     {{"inner"}, {"outer"}}, .status = PHP_TOO_DEEP);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, attach_runtime, detach_runtime)
	const struct CMUnitTest tests[] = {
		TEST(test_callback_before_during_and_after_its_loop),
		TEST(test_destructor_under_a_finished_loop),
		TEST(test_delegators_are_ordered_from_the_outermost),
		TEST(test_stale_caller_of_a_generator_is_not_shown),
		TEST(test_fiber_follows_its_resumer),
		TEST(test_missing_callers_truncate_the_stack),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
