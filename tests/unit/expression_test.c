#include "unit.h"

#include "synthetic_process.h"
#include "unwind/cfi/expression.h"

struct example {
	const char *code;
	size_t size;
	int64_t value;
};

/* Register 1 holds the address of the stack's only word. */
static bool evaluate_example(const struct example *example, uint8_t word_size, uint64_t *out)
{
	const uint64_t word = 0x1122334455667788;
	struct stack_window window = {STACK, sizeof(word), (const uint8_t *)&word};
	struct stack_memory memory = {&window, 1, word_size};
	struct registers registers = {REGISTER_BIT(1), {0, STACK}};
	struct expression_context context = {&registers, &memory, BIAS};

	return expression_evaluate(reader_make(example->code, example->size), &context, nullptr,
				   out);
}

static void expect_values(const struct example *examples, size_t count, uint8_t word_size)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t value = 0;

		if (!evaluate_example(&examples[i], word_size, &value) ||
		    value != (uint64_t)examples[i].value)
			fail_msg("example %zu: expected %lld, got %lld", i,
				 (long long)examples[i].value, (long long)value);
	}
}

static void test_operations_compute_expected_values(void **state)
{
	static const struct example examples[] = {
		{BYTES("\x08\xff"), 255},		      /* const1u */
		{BYTES("\x0b\xfe\xff"), -2},		      /* const2s */
		{BYTES("\x11\x7d\x19"), 3},		      /* consts, abs */
		{BYTES("\x03\x10\0\0\0\0\0\0\0"), BIAS + 16}, /* addr */
		{BYTES("\x71\x00\x06"), 0x1122334455667788},  /* breg1, deref */
		{BYTES("\x92\x01\x06\x94\x02"), 0x1122},      /* bregx, deref_size */
		{BYTES("\x37\x1f\x32\x1b"), -3},	      /* -7 / 2 */
		{BYTES("\x37\x34\x1d"), 3},		      /* 7 mod 4 */
		{BYTES("\x38\x1f\x31\x26"), -4},	      /* -8 shra 1 */
		{BYTES("\x31\x08\x40\x24"), 0},		      /* 1 shl 64 */
		{BYTES("\x31\x1f\x30\x2d"), 1},		      /* -1 < 0 */
		{BYTES("\x31\x32\x16\x1c"), 1},		      /* swap, minus */
		{BYTES("\x31\x32\x33\x17"), 2},		      /* rot */
		{BYTES("\x31\x32\x33\x17\x13\x13"), 3},
		{BYTES("\x35\x32\x33\x15\x02"), 5},	/* pick */
		{BYTES("\x35\x31\x28\x01\x00\x36"), 5}, /* bra, taken */
		{BYTES("\x35\x30\x28\x01\x00\x36"), 6},
		{BYTES("\x3b\x3f\x1a\x3b\x2a\x33\x24\x23\x08"), 16}, /* as in a PLT */
		{BYTES("\x31\x08\x3f\x24\x31\x1f\x1b"), INT64_MIN},  /* a division that overflows */
	};

	expect_values(examples, ARRAY_SIZE(examples), 8);
}

static void test_values_are_word_sized(void **state)
{
	static const struct example examples[] = {
		{BYTES("\x31\x1f"), UINT32_MAX},
		{BYTES("\x31\x1f\x30\x2d"), 1},
		{BYTES("\x71\x00\x06"), 0x55667788},
	};

	expect_values(examples, ARRAY_SIZE(examples), 4);
}

static void test_malformed_expressions_fail(void **state)
{
	static const struct example examples[] = {
		{BYTES("")},
		{BYTES("\x31\x22")},	     /* too few values */
		{BYTES("\x31\x30\x1b")},     /* division by 0 */
		{BYTES("\x72\x00")},	     /* an unknown register */
		{BYTES("\x71\x01\x06")},     /* past the stack's end */
		{BYTES("\x31\x2f\xfd\xff")}, /* an endless loop */
		{BYTES("\x31\x2f\xfc\xff")}, /* a loop that overflows the stack */
		{BYTES("\x31\x2f\x01\x00")}, /* an out-of-bounds jump */
		{BYTES("\x0c\x01")},	     /* a truncated constant */
	};
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		if (evaluate_example(&examples[i], 8, &value))
			fail_msg("example %zu: expected failure, got %lld", i, (long long)value);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_operations_compute_expected_values),
		cmocka_unit_test(test_values_are_word_sized),
		cmocka_unit_test(test_malformed_expressions_fail),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
