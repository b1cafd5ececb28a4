#include "source/bpf/unsampled_time.h"

#include <math.h>

#include "base/alloc.h"
#include "base/units.h"

static constexpr double MIN_REPORTED_SHARE = 0.05;
static constexpr double MIN_STANDARD_DEVIATIONS = 4;
/* The scheduler updates a running thread's CPU time at its tick, which is at most this long. */
static constexpr double SCHEDULER_TICK_NS = 10 * NS_PER_MS;

char *unsampled_time_describe(const struct programs *programs, uint32_t cpu_count)
{
	struct cpu_time_totals totals = {};

	for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
		const struct cpu_time_totals *cpu_totals =
			&programs_get_cpu_state(programs, cpu)->cpu_time;

		totals.runtime_ns += cpu_totals->runtime_ns;
		totals.sampled_ns += cpu_totals->sampled_ns;
		totals.sample_count += cpu_totals->sample_count;
	}
	if (totals.runtime_ns <= totals.sampled_ns)
		return nullptr;

	double runtime_ns = (double)totals.runtime_ns;
	double missing_ns = (double)(totals.runtime_ns - totals.sampled_ns);
	double deviation_ns =
		sqrt(runtime_ns * (double)totals.sampled_ns / (double)totals.sample_count);

	if (missing_ns < MIN_REPORTED_SHARE * runtime_ns ||
	    missing_ns < MIN_STANDARD_DEVIATIONS * deviation_ns + SCHEDULER_TICK_NS)
		return nullptr;
	return alloc_printf(
		"%.0f%% of the targets' CPU time is in no sample (%s of %s): the kernel "
		"skips samples while interrupts are disabled, and in BPF programs and "
		"BPF map system calls",
		100 * missing_ns / runtime_ns,
		units_format_duration(totals.runtime_ns - totals.sampled_ns).text,
		units_format_duration(totals.runtime_ns).text);
}
