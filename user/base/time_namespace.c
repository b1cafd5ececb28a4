#include "base/time_namespace.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/scope.h"

struct time_namespace_offsets time_namespace_offsets;

/* A constructor, so that no timestamp is taken with another offset. */
[[gnu::constructor]] static void read_offsets(void)
{
	scoped(stream) FILE *file = fopen("/proc/self/timens_offsets", "re");
	char clock[16];
	int64_t seconds, nanoseconds;

	while (file &&
	       fscanf(file, "%15s %" SCNd64 " %" SCNd64, clock, &seconds, &nanoseconds) == 3) {
		int64_t offset_ns = seconds * (int64_t)NS_PER_SECOND + nanoseconds;

		if (strcmp(clock, "boottime") == 0)
			time_namespace_offsets.boottime_ns = offset_ns;
		else if (strcmp(clock, "monotonic") == 0)
			time_namespace_offsets.monotonic_ns = offset_ns;
	}
}
