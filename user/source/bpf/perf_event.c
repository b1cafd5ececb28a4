#include "source/bpf/perf_event.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/scope.h"
#include "source/bpf/core_pmu.h"

struct error *perf_event_open_on_cpu(struct perf_event_attr *attributes, int cpu, int *out)
{
	struct perf_event_attr for_cpu = *attributes;

	for_cpu.size = sizeof(for_cpu);
	if (for_cpu.type == PERF_TYPE_RAW)
		for_cpu.type = core_pmu_get_raw_type(PMU_DIRECTORY, cpu);
	*out = (int)syscall(SYS_perf_event_open, &for_cpu, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (*out < 0 && (errno == EACCES || errno == EPERM))
		return error_create(
			EPERM, "perf events are not permitted here; run unspool with sudo, "
			       "give it CAP_SYS_ADMIN, or lower kernel.perf_event_paranoid to 2");
	return *out < 0 ? error_from_errno("cannot open a perf event on CPU %d", cpu) : nullptr;
}

static uint64_t read_number(const char *path)
{
	scoped(stream) FILE *file = fopen(path, "re");
	uint64_t number;

	return file && fscanf(file, "%" SCNu64, &number) == 1 ? number : UINT64_MAX;
}

struct error *perf_event_set_program(int event_fd, int program_fd)
{
	if (ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, program_fd))
		return error_from_errno("cannot attach the BPF program to a perf event");
	return nullptr;
}

struct error *perf_event_attach_tracepoint(uint64_t id, int program_fd, int *out)
{
	struct perf_event_attr attributes = {.type = PERF_TYPE_TRACEPOINT, .config = id};
	scoped(fd) int event = -1;

	TRY(perf_event_open_on_cpu(&attributes, sched_getcpu(), &event));
	TRY(perf_event_set_program(event, program_fd));
	*out = take_fd(&event);
	return nullptr;
}

uint64_t perf_event_read_max_stack_depth(void)
{
	return read_number("/proc/sys/kernel/perf_event_max_stack");
}

uint64_t perf_event_read_max_sample_rate(void)
{
	return read_number("/proc/sys/kernel/perf_event_max_sample_rate");
}

/* An event stops until the next tick once it has reached, not passed, its share of the limit. */
uint64_t perf_event_read_unthrottled_sample_rate(void)
{
	uint64_t limit = MIN(perf_event_read_max_sample_rate(), INT32_MAX);
	struct timespec tick;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);

	uint64_t ticks = NS_PER_SECOND / timespec_to_ns(tick);

	return limit > ticks ? (limit - 1) / ticks * ticks - 1 : limit;
}
