/* Ruby's names, lines and interleaving, on a synthetic heap and synthetic stacks. */
#include "../fuzz/ruby_heap.h"
#include "runtime/placeholder.h"
#include "runtime/ruby/frame_merge.h"
#include "unit.h"

static void check_frame(struct interpreter_code *code, uint64_t address, const char *name,
			uint32_t line)
{
	scoped(profile) struct profile *profile = profile_create();
	struct frame frame =
		code->owner.describe(&code->owner, address, &(struct naming){.profile = profile});

	assert_string_equal(profile_get_string(profile, frame.name), name);
	assert_int_equal(frame.line, line);
}

static void each_version_has_qualified_names_and_lines(void **state)
{
	/* The pc is one word past the position that it stands for. */
	static const uint32_t lines[][2] = {{0, 10},
					    {9, 10},
					    {10, 11},
					    {54, 11},
					    {55, 12},
					    {120, 12},
					    {121, 13},
					    {INSTRUCTION_COUNT, 13},
					    {INSTRUCTION_COUNT + 1, 0}};

	for (size_t i = 0; i < ARRAY_SIZE(ruby_releases); i++) {
		const struct ruby_version *version = ruby_version_find(ruby_releases[i]);

		fill_heap(version);

		struct ruby_code_key keys[] = {capture_key(version, true),
					       capture_key(version, false)};
		struct interpreter_code *block = fetch_from_heap(version, &keys[0]);
		struct interpreter_code *c_function = fetch_from_heap(version, &keys[1]);

		assert_non_null(block);
		assert_non_null(c_function);
		for (size_t j = 0; j < ARRAY_SIZE(lines); j++)
			check_frame(block, lines[j][0] * sizeof(uint64_t), "block in Shop.checkout",
				    lines[j][1]);
		check_frame(c_function, RUBY_NO_POSITION, "Shop.checkout", 0);
		block->owner.destroy(&block->owner, nullptr);
		c_function->owner.destroy(&c_function->owner, nullptr);
	}
}

static void reused_string_or_freed_object_gives_no_name(void **state)
{
	static const enum slot slots[] = {SLOT_LABEL, SLOT_PATH,   SLOT_CLASS_NAME,
					  SLOT_ISEQ,  SLOT_METHOD, SLOT_CLASS};

	for (size_t i = 0; i < ARRAY_SIZE(ruby_releases) * ARRAY_SIZE(slots); i++) {
		const struct ruby_version *version =
			ruby_version_find(ruby_releases[i / ARRAY_SIZE(slots)]);
		uint64_t *object = heap_words[slots[i % ARRAY_SIZE(slots)]];

		fill_heap(version);

		struct ruby_code_key key = capture_key(version, true);

		if ((object[0] & RUBY_TYPE_MASK) == RUBY_TYPE_STRING)
			object[8]++; /* its first character */
		else
			object[0] = 0;
		assert_null(fetch_from_heap(version, &key));
	}
}

static struct code_owner interpreter_file = {.serial = 1}, ruby_code = {.serial = 2},
			 placeholders = {.serial = 3};

/*
 * Stacks are strings, leaf first. Native frames: V is vm_exec, C is vm_exec_core, J is generated
 * code, and a digit is another function. Control frames: e is an entry frame, s is one that has
 * not started, m is another method, and a digit is a C function with that native frame.
 */
struct merge_case {
	const char *native, *control;
	const char *expected; /* c is a C function, n has no line, and _ is the gap frame */
	enum stack_status native_status, control_status, expected_status;
	uint64_t tag;
};

static void push_control_frames(const char *text, struct ruby_stack *stack)
{
	for (; *text; text++) {
		bool is_c_function = *text <= '9';

		vector_push(&stack->frames,
			    (struct ruby_stack_frame){.logical = {*text == 's'	? 0 :
								  is_c_function ? 'c' :
										  *text,
								  &ruby_code},
						      .is_entry = *text == 'e' || *text == 's',
						      .is_c_function = is_c_function,
						      .native_range = {1, *text, is_c_function}});
	}
}

static char format_frame(const struct unwound_frame *frame)
{
	if (frame->owner == &placeholders)
		return frame->address == PLACEHOLDER_MISSING_FRAMES ? '_' : 'J';
	return (char)(frame->address == RUBY_NO_POSITION ? 'n' : frame->address ?: 's');
}

static void check_merge(struct merge_case test)
{
	struct unwound_frame frames[16];
	uint64_t stack_pointers[ARRAY_SIZE(frames)];
	struct ruby_stack stack = {.loop = {1, 'V', 1},
				   .core = {1, 'C', 1},
				   .placeholders = &placeholders,
				   .status = test.control_status,
				   .tag = test.tag};
	struct stack_expansion expansion = {};
	scoped(vector) unwound_frames result = {};
	char actual[2 * ARRAY_SIZE(frames)] = "";

	for (size_t i = 0; test.native[i]; i++) {
		frames[i] = (struct unwound_frame){
			test.native[i], test.native[i] == 'J' ? &placeholders : &interpreter_file};
		stack_pointers[i] = i;
	}
	push_control_frames(test.control, &stack);
	stack_expansion_begin(&expansion,
			      (struct physical_stack){frames, stack_pointers, stack_pointers,
						      strlen(test.native), test.native_status});
	ruby_stack_merge(&stack, &expansion);
	stack_expansion_finish(&expansion, &result);
	for (size_t i = 0; i < result.count; i++)
		actual[i] = format_frame(&result.items[i]);
	assert_string_equal(actual, test.expected);
	assert_int_equal(expansion.physical.status, test.expected_status);
	stack_expansion_deinit(&expansion);
	ruby_stack_deinit(&stack);
}

#define CHECK_MERGE(...) check_merge((struct merge_case){__VA_ARGS__})

static void c_functions_go_above_their_native_frames(void **state)
{
	CHECK_MERGE("CV123CV0", "me2me", "me12c3me0");
	CHECK_MERGE("CV13CV0", "me2me", "me13cme0");
	CHECK_MERGE("CV10", "e12", "e1cc0");
}

static void generated_code_has_no_line_at_the_leaf(void **state)
{
	CHECK_MERGE("JCV1JV0", "me1me", "ne1cme0");
	CHECK_MERGE("1JV0", "1me", "1cme0");
}

static void stacks_in_transition_are_matched_from_the_root(void **state)
{
	CHECK_MERGE("21CV0", "s1e", "21ce0");
	CHECK_MERGE("21CV0", "m1e", "21ce0");
	CHECK_MERGE("V1CV0", "1e", "V1ce0");
	CHECK_MERGE("CV0", "eee", "CV0");
	CHECK_MERGE("CV0", "e", "CV0", .tag = 100);
}

static void truncated_stacks_are_matched_from_the_leaf(void **state)
{
	CHECK_MERGE("CV1", "me2me", "me1_cme", STACK_TOO_DEEP, .expected_status = STACK_TOO_DEEP);
	CHECK_MERGE("V1CV", "1eme", "V1CV", STACK_TOO_DEEP, .expected_status = STACK_TOO_DEEP);
	CHECK_MERGE("CV1CV0", "e1m", "e1cm", .control_status = STACK_FRAME_LIMIT,
		    .expected_status = STACK_FRAME_LIMIT);
}

static void fiber_is_complete_only_with_all_its_entry_frames(void **state)
{
	CHECK_MERGE("CV0", "me", "me0", STACK_NO_MAPPING);
	CHECK_MERGE("CV0", "mee", "me0_e", STACK_NO_MAPPING, .expected_status = STACK_NO_MAPPING);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_version_has_qualified_names_and_lines),
		cmocka_unit_test(reused_string_or_freed_object_gives_no_name),
		cmocka_unit_test(c_functions_go_above_their_native_frames),
		cmocka_unit_test(generated_code_has_no_line_at_the_leaf),
		cmocka_unit_test(stacks_in_transition_are_matched_from_the_root),
		cmocka_unit_test(truncated_stacks_are_matched_from_the_leaf),
		cmocka_unit_test(fiber_is_complete_only_with_all_its_entry_frames),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
