#include "x86_64/entry_code.h"

#include "unit.h"

constexpr uint64_t SAVED_ADDRESS = 0xffffc90000403f58;

static void test_incomplete_registers_are_detected(void **state)
{
	assert_true(is_entry_code_sp(0x7ffc12345678, SAVED_ADDRESS));	  /* the user's sp */
	assert_true(is_entry_code_sp(0x10a2c4001, SAVED_ADDRESS));	  /* CR3's value */
	assert_true(is_entry_code_sp(0xfffffe0000002fd8, SAVED_ADDRESS)); /* trampoline stack */
	for (uint64_t pushed_count = 0; pushed_count < 21; pushed_count++)
		assert_true(
			is_entry_code_sp(SAVED_ADDRESS + 8 * (21 - pushed_count), SAVED_ADDRESS));
}

static void test_complete_registers_are_accepted(void **state)
{
	assert_false(is_entry_code_sp(SAVED_ADDRESS, SAVED_ADDRESS));
	assert_false(is_entry_code_sp(SAVED_ADDRESS - 4096, SAVED_ADDRESS));
	/* Interrupt stacks, below and above the task's. */
	assert_false(is_entry_code_sp(0xffffc90000003f00, SAVED_ADDRESS));
	assert_false(is_entry_code_sp(0xffffc90000803f00, SAVED_ADDRESS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_incomplete_registers_are_detected),
		cmocka_unit_test(test_complete_registers_are_accepted),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
