#include "base/intern.h"
#include "base/reader.h"
#include "base/text.h"
#include "base/units.h"
#include "unit.h"

static void test_interned_keys_have_stable_ids(void **state)
{
	scoped(intern_table) struct intern_table table = {0};

	for (int pass = 0; pass < 2; pass++)
		for (uint64_t key = 1; key <= 100000; key++)
			assert_int_equal(intern_add(&table, &key, sizeof(key)), key);
	assert_int_equal(*(const uint64_t *)intern_get_key(&table, 777), 777);
	assert_int_equal(intern_find(&table, "absent", 6), 0);
	assert_int_equal(intern_add(&table, "", 0), 0);
}

static void test_reader_failure_is_sticky(void **state)
{
	struct reader reader = reader_make("\xe5\x8e\x26\x7f\x80", 5);

	assert_int_equal(reader_read_uleb(&reader), 624485);
	assert_int_equal(reader_read_sleb(&reader), -1);
	assert_false(reader.failed);
	assert_int_equal(reader_read_uleb(&reader), 0);
	assert_string_equal(reader_read_string(&reader), "");
	assert_true(reader.failed);
}

static void test_unprintable_bytes_are_escaped(void **state)
{
	static const char name[] = "caf\xc3\xa9 \x1b[2J\n\xff\xc0\x80\xc2\x9b\xe2\x80\xae\xe2";
	scoped(buffer) struct buffer text = {0};

	text_append_printable(&text, name, sizeof(name) - 1);
	assert_string_equal(
		buffer_get_string(&text),
		"caf\xc3\xa9 \\x1b[2J\\x0a\\xff\\xc0\\x80\\xc2\\x9b\\xe2\\x80\\xae\\xe2");
}

static void test_units_are_parsed_and_formatted(void **state)
{
	static const char *const invalid_durations[] = {"",    "s",	   "-1",  "nan",
							"inf", "3 apples", "1s 2"};
	uint64_t value;

	assert_no_error(units_parse_duration("10", &value));
	assert_int_equal(value, 10000000000);
	assert_no_error(units_parse_duration(" 1.5 ms ", &value));
	assert_int_equal(value, 1500000);
	assert_no_error(units_parse_size("64Ki", &value));
	assert_int_equal(value, 64 << 10);
	assert_no_error(units_parse_size("64KiB", &value));
	assert_int_equal(value, 65536);
	for (size_t i = 0; i < ARRAY_SIZE(invalid_durations); i++)
		assert_error(units_parse_duration(invalid_durations[i], &value), EINVAL);
	assert_error(units_parse_integer("-1", 0, UINT64_MAX, &value), EINVAL);
	assert_string_equal(units_format_count(1234567).text, "1,234,567");
	assert_string_equal(units_format_duration(1250000000).text, "1.25 s");
	assert_string_equal(units_format_duration(119400000000).text, "119 s");
	assert_string_equal(units_format_duration(245000000000).text, "4m 05s");
	assert_string_equal(units_format_duration(3599600000000).text, "1h 00m");
	assert_string_equal(units_format_duration(UINT64_MAX).text, "5124095h 35m");
}

static void test_formatted_durations_round_trip(void **state)
{
	static const char *const ambiguous_durations[] = {"1m30", "1 30s", "1m-30s", "1.5.5s",
							  "1m.",  "m1",	   ""};
	uint64_t ns;

	assert_no_error(units_parse_duration(units_format_duration(245000000000).text, &ns));
	assert_int_equal(ns, 245000000000);
	assert_no_error(units_parse_duration("1h30m", &ns));
	assert_int_equal(ns, 5400000000000);
	for (size_t i = 0; i < ARRAY_SIZE(ambiguous_durations); i++)
		assert_error(units_parse_duration(ambiguous_durations[i], &ns), EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_formatted_durations_round_trip),
		cmocka_unit_test(test_interned_keys_have_stable_ids),
		cmocka_unit_test(test_reader_failure_is_sticky),
		cmocka_unit_test(test_unprintable_bytes_are_escaped),
		cmocka_unit_test(test_units_are_parsed_and_formatted),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
