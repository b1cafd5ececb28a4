#include "encoding/json.h"
#include "unit.h"

static void test_arbitrary_bytes_are_escaped(void **state)
{
	scoped(buffer) struct buffer out = {0};

	json_append_text(&out, "a\"<b>\\\n\xff\xc3\xa9\"");
	json_append_text(&out, "");
	assert_string_equal(buffer_get_string(&out),
			    "\"a\\\"<b>\\\\\\\\x0a\\\\xff\xc3\xa9\\\"\"\"\"");
}

static void assert_decimal(uint64_t value, unsigned decimals, const char *expected)
{
	scoped(buffer) struct buffer out = {0};

	json_append_decimal(&out, value, decimals);
	assert_string_equal(buffer_get_string(&out), expected);
}

static void test_numbers_are_exact(void **state)
{
	scoped(buffer) struct buffer out = {0};

	assert_decimal(0, 6, "0");
	assert_decimal(1500, 3, "1.5");
	assert_decimal(7, 3, "0.007");
	assert_decimal(2000, 2, "20");
	assert_decimal(UINT64_MAX, 0, "18446744073709551615");
	assert_decimal(UINT64_MAX, 19, "1.8446744073709551615");
	json_append_signed(&out, INT64_MIN);
	assert_string_equal(buffer_get_string(&out), "-9223372036854775808");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_arbitrary_bytes_are_escaped),
		cmocka_unit_test(test_numbers_are_exact),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
