/* The tagged sections of a sample record. */
#include "pipeline/raw_sample.h"

#include "unit.h"

static const struct {
	struct sample_record record;
	uint64_t kernel_stack[2];
	struct section_header go_header;
	struct go_stacks go;
	struct section_header python_header;
	uint64_t python[3];
	struct section_header window; /* stack bytes that look like a section */
} sample = {
	.record = {.kernel_depth = 2,
		   .sections_size = 2 * sizeof(struct section_header) + sizeof(sample.go) +
				    sizeof(sample.python)},
	.go_header = {.type = SECTION_GO, .size = sizeof(sample.go)},
	.python_header = {.type = SECTION_PYTHON,
			  .flags = SECTION_IS_INCREMENTAL,
			  .size = sizeof(sample.python)},
	.window = {.type = SECTION_LEAF_CODE, .size = LEAF_CODE_SIZE},
};

static void test_two_runtimes_contribute_to_one_sample(void **state)
{
	struct section_view go = raw_sample_find_section(&sample.record, SECTION_GO);
	struct section_view python = raw_sample_find_section(&sample.record, SECTION_PYTHON);

	assert_ptr_equal(go.bytes, &sample.go);
	assert_int_equal(go.size, sizeof(sample.go));
	assert_ptr_equal(python.bytes, sample.python);
	assert_int_equal(python.size, sizeof(sample.python));
	assert_true(raw_sample_has_incremental_section(&sample.record));
}

static void test_section_search_ends_before_windows(void **state)
{
	assert_ptr_equal(raw_sample_get_windows(&sample.record), &sample.window);
	assert_null(raw_sample_find_section(&sample.record, SECTION_LEAF_CODE).bytes);
	assert_false(raw_sample_has_incremental_section(&(struct sample_record){}));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_two_runtimes_contribute_to_one_sample),
		cmocka_unit_test(test_section_search_ends_before_windows),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
