/* Edits of one physical stack by several runtimes. */
#include "runtime/interpreter_merge.h"
#include "unit.h"

constexpr uint64_t STACK = 0x1000;
constexpr uint64_t JIT = 0x70000;
constexpr uint64_t LOOP = 0x500;
constexpr uint64_t GAP = 99;

static struct code_owner interpreter_file = {.serial = 1}, generated_code = {.serial = 2};
static const struct interpreter_loop loop = {.file_serial = 1, .start = LOOP, .size = 0x100};
static const struct unwound_frame frames[] = {{JIT, &generated_code},
					      {20, &interpreter_file},
					      {LOOP, &interpreter_file},
					      {40, &interpreter_file}};
static const uint64_t stack_pointers[] = {STACK, STACK + 32, STACK + 64, STACK + 96};

#define FRAMES(...) ((const uint64_t[]){__VA_ARGS__, 0})

static struct stack_expansion begin_expansion(void)
{
	struct stack_expansion expansion = {};

	stack_expansion_begin(&expansion, (struct physical_stack){.frames = frames,
								  .stack_pointers = stack_pointers,
								  .count = ARRAY_SIZE(frames)});
	return expansion;
}

/* Merges one segment for each anchor. Each has one frame, whose address is its number from 1. */
static void merge_segments(struct stack_expansion *expansion, enum stack_status status,
			   const uint64_t *anchors)
{
	struct interpreter_stack stack = {.status = status, .gap_frame = {GAP}};

	for (size_t i = 0; anchors[i]; i++) {
		vector_push(&stack.frames, (struct unwound_frame){i + 1});
		interpreter_stack_end_segment(&stack, anchors[i]);
	}
	interpreter_match_segments(&loop, &expansion->physical, &stack);
	interpreter_merge(&loop, &stack, expansion);
	interpreter_stack_deinit(&stack);
}

/* Deinitializes `expansion`. */
static void assert_result(struct stack_expansion *expansion, enum stack_status status,
			  const uint64_t *expected)
{
	scoped(vector) unwound_frames result = {};

	stack_expansion_finish(expansion, &result);
	stack_expansion_deinit(expansion);
	vector_for_each(frame, &result)
		assert_int_equal(frame->address, *expected++);
	assert_int_equal(*expected, 0);
	assert_int_equal(expansion->physical.status, status);
}

static void an_inserted_caller_does_not_shift_interpreter_frames(void **state)
{
	struct stack_expansion expansion = begin_expansion();
	struct unwound_frame caller = {JIT + 0x80};

	stack_expansion_insert(&expansion, 1, &caller, 1);
	merge_segments(&expansion, STACK_COMPLETE, FRAMES(STACK + 72));
	assert_result(&expansion, STACK_COMPLETE, FRAMES(JIT, JIT + 0x80, 20, 1, 40));
}

static void edits_apply_in_stack_order(void **state)
{
	struct stack_expansion expansion = begin_expansion();
	const struct unwound_frame added[] = {{1}, {2}, {3}, {4}};

	stack_expansion_replace(&expansion, 2, &added[2], 1);
	stack_expansion_replace(&expansion, 1, nullptr, 0);
	stack_expansion_replace(&expansion, 2, &added[3], 1);
	stack_expansion_insert(&expansion, 0, added, 2);
	assert_result(&expansion, STACK_COMPLETE, FRAMES(1, 2, JIT, 3, 4, 40));
}

static void truncation_discards_outer_edits(void **state)
{
	struct stack_expansion expansion = begin_expansion();

	merge_segments(&expansion, STACK_COMPLETE, FRAMES(STACK + 72));
	stack_expansion_truncate(&expansion, 2, STACK_JIT_FRAME_SIZE_UNKNOWN);
	assert_result(&expansion, STACK_JIT_FRAME_SIZE_UNKNOWN, FRAMES(JIT, 20));
}

static void segments_beyond_a_truncation_follow_the_gap_frame(void **state)
{
	struct stack_expansion expansion = begin_expansion();

	stack_expansion_truncate(&expansion, 1, STACK_JIT_FRAME_SIZE_UNKNOWN);
	merge_segments(&expansion, STACK_COMPLETE, FRAMES(STACK + 72));
	assert_result(&expansion, STACK_JIT_FRAME_SIZE_UNKNOWN, FRAMES(JIT, GAP, 1));
}

static void missing_interpreter_frames_truncate_the_stack(void **state)
{
	struct stack_expansion expansion = begin_expansion();

	merge_segments(&expansion, STACK_FRAME_LIMIT, FRAMES(STACK + 72, STACK + 72));
	assert_result(&expansion, STACK_FRAME_LIMIT, FRAMES(JIT, 20, 1, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_inserted_caller_does_not_shift_interpreter_frames),
		cmocka_unit_test(edits_apply_in_stack_order),
		cmocka_unit_test(truncation_discards_outer_edits),
		cmocka_unit_test(segments_beyond_a_truncation_follow_the_gap_frame),
		cmocka_unit_test(missing_interpreter_frames_truncate_the_stack),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
