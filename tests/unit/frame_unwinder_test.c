/* Frame unwinders: a fake one for generated code without frame pointers, and Go's. */
#include "abi/go.h"
#include "runtime/go/switch.h"
#include "synthetic_process.h"
#include "unit.h"
#include "unwind/frame_unwinder.h"

constexpr uint64_t SP = STACK + 0x100;
constexpr uint64_t FP = 0x1234;
constexpr uint64_t JIT_FRAME_SIZE = 40;
constexpr uint64_t LEAF = TEXT;
constexpr uint64_t ROOT = TEXT + 0x100;

struct fake_unwinder {
	struct frame_unwinder base;
	enum step_result result;
	uint64_t last_counter; /* in the copy of the section */
};

static enum step_result unwind_fixed_frame(struct frame_unwinder *base, struct frame_step *step)
{
	struct fake_unwinder *unwinder = container_of(base, struct fake_unwinder, base);
	uint64_t caller_sp = step->registers->values[step->walk->arch->sp] + JIT_FRAME_SIZE;
	uint64_t *counter = walk_get_section_copy(step->walk, SECTION_GO);
	uint64_t return_address;

	unwinder->last_counter = ++*counter;
	step->status = STACK_JIT_FRAME_SIZE_UNKNOWN;
	if (unwinder->result != STEP_UNWOUND)
		return unwinder->result;
	assert_true(stack_read_word(&step->walk->memory, caller_sp - 8, &return_address));
	return frame_step_set_caller(step, caller_sp, return_address, SITE_RETURN);
}

/* The stack is: a native leaf, two generated frames, and a native root. */
static struct synthetic_process *create_process(struct fake_unwinder *unwinder)
{
	struct synthetic_process *process = synthetic_process_create(UNWIND_X86_64);
	const uint64_t return_addresses[] = {JIT + 0x11, JIT + 0x21, BIAS + ROOT + 5};
	const uint8_t root_program[] = {DW_CFA_undefined, process->arch->pc};

	synthetic_add_fde(process, LEAF, 0x20, "", 0, false);
	synthetic_add_fde(process, ROOT, 0x20, root_program, sizeof(root_program), false);
	for (size_t i = 0; i < ARRAY_SIZE(return_addresses); i++)
		memcpy(process->stack + (SP - STACK) + i * JIT_FRAME_SIZE, &return_addresses[i], 8);
	synthetic_set_register(process, process->arch->fp, FP);
	unwinder->base.unwind_frame = unwind_fixed_frame;
	process->jit_unwinder = &unwinder->base;
	return process;
}

static void generated_frames_are_unwound_by_size(void **state)
{
	struct fake_unwinder unwinder = {.result = STEP_UNWOUND};
	scoped(synthetic_process) struct synthetic_process *process = create_process(&unwinder);
	const uint64_t expected[] = {LEAF, JIT + 0x10, JIT + 0x20, ROOT + 4};
	struct unwind_result result = synthetic_unwind_stack(process, BIAS + LEAF, SP);

	assert_int_equal(result.status, STACK_COMPLETE);
	assert_int_equal(result.count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_int_equal(result.frames[i].address, expected[i]);
		assert_int_equal(result.frame_pointers[i], FP);
	}
	assert_int_equal(result.stack_pointers[2], SP + 8 + JIT_FRAME_SIZE);
}

static void each_step_result_has_its_status(void **state)
{
	static const struct {
		enum step_result step;
		enum stack_status status;
	} cases[] = {{STEP_PENDING, STACK_JIT_FRAME_SIZE_UNKNOWN},
		     {STEP_ENDED, STACK_JIT_FRAME_SIZE_UNKNOWN},
		     {STEP_DECLINED, STACK_NO_UNWIND_INFO}};
	struct fake_unwinder unwinder = {};
	scoped(synthetic_process) struct synthetic_process *process = create_process(&unwinder);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		unwinder.result = cases[i].step;

		struct unwind_result result = synthetic_unwind_stack(process, BIAS + LEAF, SP);

		assert_int_equal(result.status, cases[i].status);
		assert_int_equal(result.pending, cases[i].step == STEP_PENDING);
		assert_int_equal(result.count, 2);
	}
}

static void each_walk_starts_from_the_samples_section(void **state)
{
	struct fake_unwinder unwinder = {.result = STEP_UNWOUND};
	scoped(synthetic_process) struct synthetic_process *process = create_process(&unwinder);
	const uint64_t counter = 100;

	process->input.sections[SECTION_GO] = (struct section_view){&counter, sizeof(counter)};
	synthetic_unwind_stack(process, BIAS + LEAF, SP);
	assert_int_equal(unwinder.last_counter, 102);
	process->input.sections[SECTION_GO] = (struct section_view){};
	synthetic_unwind_stack(process, BIAS + LEAF, SP);
	assert_int_equal(unwinder.last_counter, 2);
}

/* As if the leaf were runtime.systemstack, with an empty frame. */
static enum rule_kind find_switch_rule(const struct frame_unwinder *unwinder, struct walk *walk,
				       const struct site *site, struct code *code, struct row *row,
				       struct custom_rule *custom)
{
	*custom = (struct custom_rule){.kind = GO_TO_SYSTEM_STACK};
	return site->pc == BIAS + LEAF ? RULE_CUSTOM : RULE_NONE;
}

static void a_go_stack_switch_needs_the_samples_section(void **state)
{
	struct frame_unwinder go_unwinder = {find_switch_rule, go_follow_stack_switch};
	scoped(synthetic_process) struct synthetic_process *process =
		create_process(&(struct fake_unwinder){});
	/* The goroutine was suspended where the root's return address is. */
	struct go_stacks stacks = {
		.bottom = SP + 8, .top = SP + 0x100, .sp = SP + 2 * JIT_FRAME_SIZE};

	process->jit_unwinder = nullptr;
	process->file_unwinder = &go_unwinder;
	assert_int_equal(synthetic_unwind_stack(process, BIAS + LEAF, SP).status,
			 STACK_SWITCH_UNRESOLVED);
	process->input.sections[SECTION_GO] = (struct section_view){&stacks, sizeof(stacks)};

	struct unwind_result result = synthetic_unwind_stack(process, BIAS + LEAF, SP);

	assert_int_equal(result.status, STACK_COMPLETE);
	assert_int_equal(result.count, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(generated_frames_are_unwound_by_size),
		cmocka_unit_test(each_step_result_has_its_status),
		cmocka_unit_test(each_walk_starts_from_the_samples_section),
		cmocka_unit_test(a_go_stack_switch_needs_the_samples_section),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
