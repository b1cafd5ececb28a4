#include "source/bpf/cpu_events.h"

#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/bpf/clock_periods.h"
#include "source/bpf/perf_event.h"

#define LIMIT_CHECK_NS (500 * NS_PER_MS)

enum { SIDEBAND_SIZE = 512 << 10, MANY_CPUS = 16 };

struct cpu {
	struct sideband sideband;
	uint32_t sampler_count;
	int sampler_fds[CLOCK_TIMER_COUNT]; /* events other than the clock have one */
};

struct cpu_events {
	int epoll_fd; /* borrowed */
	struct perf_event_attr sampled;
	int program_fd; /* borrowed; -1 until there is a sampler */
	bool is_sampling;
	uint64_t limit_checked_ns;
	uint32_t cpu_count;
	struct cpu cpus[];
};

DEFINE_SCOPED(cpu_events)

static struct error *add_to_epoll(const struct cpu_events *events, int fd)
{
	struct epoll_event edge = {.events = EPOLLIN | EPOLLET};

	if (epoll_ctl(events->epoll_fd, EPOLL_CTL_ADD, fd, &edge))
		return error_from_errno("cannot add a perf event to the epoll set");
	return nullptr;
}

static struct error *open_sideband(struct cpu_events *events, uint32_t index)
{
	struct sideband *sideband = &events->cpus[index].sideband;
	struct error *err = sideband_open(sideband, (int)index,
					  SIDEBAND_SIZE / (events->cpu_count > MANY_CPUS ? 2 : 1));

	if (!err || err->code != ENODEV)
		return err ?: add_to_epoll(events, sideband->fd);
	error_destroy(err);
	return nullptr;
}

static bool is_sampling_clock(const struct cpu_events *events)
{
	return sampled_event_is_clock(&(struct sampled_event){.type = events->sampled.type,
							      .config = events->sampled.config});
}

static void set_cpu_sampling(const struct cpu *cpu, bool on)
{
	for (uint32_t i = 0; i < cpu->sampler_count; i++)
		ioctl(cpu->sampler_fds[i], on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static struct error *open_sampler(struct cpu_events *events, uint32_t index)
{
	struct cpu *cpu = &events->cpus[index];
	struct perf_event_attr attributes = events->sampled;
	bool is_clock = is_sampling_clock(events);

	if (!cpu->sideband.page || events->program_fd < 0)
		return nullptr;

	struct clock_periods periods = is_clock ?
					       clock_periods_choose(attributes.sample_period) :
					       (struct clock_periods){{attributes.sample_period}};

	for (int i = 0; i < (is_clock ? CLOCK_TIMER_COUNT : 1); i++) {
		attributes.sample_period = periods.timer_ns[i];
		TRY(perf_event_open_on_cpu(&attributes, (int)index, &cpu->sampler_fds[i]));
		cpu->sampler_count++;
		TRY(perf_event_set_program(cpu->sampler_fds[i], events->program_fd));
	}
	if (events->is_sampling)
		set_cpu_sampling(cpu, true);
	return nullptr;
}

static void close_sampler(struct cpu *cpu)
{
	while (cpu->sampler_count)
		close(cpu->sampler_fds[--cpu->sampler_count]);
}

static void close_cpu(struct cpu *cpu)
{
	sideband_close(&cpu->sideband);
	close_sampler(cpu);
}

struct error *cpu_events_create(uint32_t cpu_count, int epoll_fd, struct cpu_events **out)
{
	scoped(cpu_events) struct cpu_events *events =
		alloc_zeroed(1, sizeof(*events) + cpu_count * sizeof(struct cpu));

	*events =
		(struct cpu_events){.epoll_fd = epoll_fd, .program_fd = -1, .cpu_count = cpu_count};
	for (uint32_t i = 0; i < cpu_count; i++)
		events->cpus[i] = (struct cpu){.sideband.fd = -1};
	for (uint32_t i = 0; i < cpu_count; i++)
		TRY(open_sideband(events, i));
	*out = TAKE(events);
	return nullptr;
}

void cpu_events_destroy(struct cpu_events *events)
{
	if (!events)
		return;
	for (uint32_t i = 0; i < events->cpu_count; i++)
		close_cpu(&events->cpus[i]);
	free(events);
}

struct error *cpu_events_add_sampler(struct cpu_events *events,
				     const struct perf_event_attr *sampled, int program_fd)
{
	events->sampled = *sampled;
	events->sampled.disabled = 1;
	events->program_fd = program_fd;
	for (uint32_t i = 0; i < events->cpu_count; i++)
		TRY(open_sampler(events, i));
	return nullptr;
}

void cpu_events_set_sampling(struct cpu_events *events, bool on)
{
	events->is_sampling = on;
	for (uint32_t i = 0; i < events->cpu_count; i++)
		set_cpu_sampling(&events->cpus[i], on);
}

/* Consumes err. */
static void report_failure(uint32_t index, struct error *err)
{
	if (err && err->code != ENODEV)
		log_message("CPU %u is online and cannot be sampled: %s", index, err->message);
	error_destroy(err);
}

/* The kernel detaches a CPU's events when it goes offline, and never restores them. */
static void reopen_cpu(struct cpu_events *events, uint32_t index)
{
	close_cpu(&events->cpus[index]);
	report_failure(index, open_sideband(events, index) ?: open_sampler(events, index));
}

/* Above its limit, the kernel silently skips ticks. */
static void follow_rate_limit(struct cpu_events *events, struct programs *programs)
{
	struct perf_event_attr *sampled = &events->sampled;
	uint64_t now = clock_get_time_ns();

	if (!is_sampling_clock(events) || now < events->limit_checked_ns + LIMIT_CHECK_NS)
		return;
	events->limit_checked_ns = now;

	uint64_t rate = MAX(perf_event_read_unthrottled_sample_rate(), 1);

	if (sampled->sample_period >= NS_PER_SECOND / rate)
		return;
	log_message("sampling at %" PRIu64 " Hz from here on, the most that "
		    "kernel.perf_event_max_sample_rate allows; some samples may have been skipped",
		    rate);
	sampled->sample_period = NS_PER_SECOND / rate;
	programs_set_clock_period(programs, sampled->sample_period);
	for (uint32_t i = 0; i < events->cpu_count; i++) {
		close_sampler(&events->cpus[i]);
		report_failure(i, open_sampler(events, i));
	}
}

uint64_t cpu_events_drain(struct cpu_events *events, struct programs *programs,
			  struct reorder_buffer *records)
{
	uint64_t lost_from_ns = UINT64_MAX;

	for (uint32_t i = 0; i < events->cpu_count; i++) {
		struct sideband *sideband = &events->cpus[i].sideband;
		uint64_t arrived_ns = programs_take_cpu_arrival(programs, i);
		uint64_t lost_ns = sideband->page ? sideband_drain(sideband, records) : 0;

		if (arrived_ns)
			reopen_cpu(events, i);
		lost_from_ns = MIN(lost_from_ns, lost_ns ?: UINT64_MAX);
		lost_from_ns = MIN(lost_from_ns, arrived_ns ?: UINT64_MAX);
	}
	follow_rate_limit(events, programs);
	return lost_from_ns == UINT64_MAX ? 0 : lost_from_ns;
}

bool cpu_events_have_records(const struct cpu_events *events)
{
	for (uint32_t i = 0; i < events->cpu_count; i++)
		if (sideband_has_records(&events->cpus[i].sideband))
			return true;
	return false;
}
