/* A hybrid x86 processor has one PMU for each core type. PERF_TYPE_RAW is only the first's type. */
#pragma once

#include <stdint.h>

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

/* Returns the perf_event_attr.type that opens a raw event on cpu. */
uint32_t core_pmu_get_raw_type(const char *pmu_directory, int cpu);
