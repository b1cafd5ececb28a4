#include "source/bpf/requirements.h"

#include <linux/version.h>
#include <string.h>

#include "base/alloc.h"
#include "unit.h"

static const uint32_t unfixed[] = {KERNEL_VERSION(5, 19, 0), KERNEL_VERSION(6, 0, 19),
				   KERNEL_VERSION(6, 1, 35), KERNEL_VERSION(6, 2, 0),
				   KERNEL_VERSION(6, 2, 16), KERNEL_VERSION(6, 3, 9)};

static bool report_hardened(void)
{
	return true;
}

static bool report_not_hardened(void)
{
	return false;
}

static void test_kernels_that_can_hang_are_refused(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(unfixed); i++)
		assert_error(requirements_check_user_reads_for_version(unfixed[i], report_hardened),
			     ENOTSUP);
}

static void test_error_names_cause_and_remedy(void **state)
{
	struct error *err = requirements_check_user_reads_for_version(KERNEL_VERSION(6, 1, 25),
								      report_hardened);

	assert_non_null(strstr(err->message, "6.1.25 can lock up"));
	assert_non_null(strstr(err->message, "update to 6.1.36"));
	error_destroy(err);
}

static void test_other_kernels_are_accepted(void **state)
{
	/* The kernel's own number stops at 255 patch releases. */
	static const uint32_t fixed[] = {KERNEL_VERSION(6, 1, 36), KERNEL_VERSION(6, 1, 255),
					 KERNEL_VERSION(6, 3, 10), KERNEL_VERSION(6, 4, 0),
					 KERNEL_VERSION(7, 0, 0)};

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		assert_no_error(
			requirements_check_user_reads_for_version(fixed[i], report_hardened));
	for (size_t i = 0; i < ARRAY_SIZE(unfixed); i++)
		assert_no_error(
			requirements_check_user_reads_for_version(unfixed[i], report_not_hardened));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_kernels_that_can_hang_are_refused),
		cmocka_unit_test(test_error_names_cause_and_remedy),
		cmocka_unit_test(test_other_kernels_are_accepted),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
