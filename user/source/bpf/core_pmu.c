#include "source/bpf/core_pmu.h"

#include <glob.h>
#include <inttypes.h>
#include <linux/perf_event.h>

#include "base/alloc.h"
#include "base/scope.h"

static FILE *open_attribute(const char *pmu_path, const char *name)
{
	scoped(memory) char *path = alloc_printf("%s/%s", pmu_path, name);

	return fopen(path, "re");
}

/* The `cpus` attribute is a list of ranges, such as "0-3,8". */
static bool has_cpu(const char *pmu_path, int cpu)
{
	scoped(stream) FILE *list = open_attribute(pmu_path, "cpus");
	int first, last;

	for (int count; list && (count = fscanf(list, "%d-%d", &first, &last)) > 0; fgetc(list))
		if (cpu >= first && cpu <= (count == 2 ? last : first))
			return true;
	return false;
}

uint32_t core_pmu_get_raw_type(const char *pmu_directory, int cpu)
{
	scoped(memory) char *pattern = alloc_printf("%s/cpu_*", pmu_directory);
	[[gnu::cleanup(globfree)]] glob_t pmus = {};
	uint32_t type;

	glob(pattern, 0, nullptr, &pmus);
	for (size_t i = 0; i < pmus.gl_pathc; i++) {
		scoped(stream) FILE *file = open_attribute(pmus.gl_pathv[i], "type");

		if (file && has_cpu(pmus.gl_pathv[i], cpu) && fscanf(file, "%" SCNu32, &type) == 1)
			return type;
	}
	return PERF_TYPE_RAW;
}
