#include "source/bpf/core_pmu.h"

#include <ftw.h>
#include <linux/perf_event.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/scope.h"
#include "unit.h"

static int create_sysfs(void **state)
{
	*state = mkdtemp(alloc_string("/tmp/unspool-pmus-XXXXXX"));
	return !*state;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
	return remove(path);
}

static int remove_sysfs(void **state)
{
	scoped(memory) char *root = *state;

	return nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void write_attribute(const char *root, const char *pmu, const char *name, const char *value)
{
	scoped(memory) char *directory = alloc_printf("%s/%s", root, pmu);
	scoped(memory) char *path = alloc_printf("%s/%s", directory, name);

	mkdir(directory, 0700);

	scoped(stream) FILE *file = fopen(path, "we");

	assert_non_null(file);
	/* NOLINTNEXTLINE(clang-analyzer-nullability.NullPassedToNonnull): asserted above */
	fprintf(file, "%s\n", value);
}

static void test_each_cpu_gets_the_type_of_its_pmu(void **state)
{
	static const uint32_t expected[] = {4, 4, 10, 10, 10, 4, 10, 4, 4, 4, 10, 10, 4};

	write_attribute(*state, "cpu_core", "type", "4");
	write_attribute(*state, "cpu_core", "cpus", "0-1,5,7-9");
	write_attribute(*state, "cpu_atom", "type", "10");
	write_attribute(*state, "cpu_atom", "cpus", "2-4,6,10-11");
	write_attribute(*state, "cpu_lowpower", "type", "11");
	write_attribute(*state, "cpu_lowpower", "cpus", ""); /* all offline */
	for (size_t cpu = 0; cpu < ARRAY_SIZE(expected); cpu++)
		assert_int_equal(core_pmu_get_raw_type(*state, (int)cpu), expected[cpu]);
}

static void test_other_pmus_are_ignored(void **state)
{
	write_attribute(*state, "cpu", "type", "4");
	write_attribute(*state, "uncore", "type", "12");
	write_attribute(*state, "uncore", "cpus", "0");
	assert_int_equal(core_pmu_get_raw_type(*state, 0), PERF_TYPE_RAW);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_each_cpu_gets_the_type_of_its_pmu,
						create_sysfs, remove_sysfs),
		cmocka_unit_test_setup_teardown(test_other_pmus_are_ignored, create_sysfs,
						remove_sysfs),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
