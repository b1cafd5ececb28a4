#include "source/bpf/capture.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/bpf/cpu_events.h"
#include "source/bpf/heap_probes.h"
#include "source/bpf/perf_event.h"
#include "source/bpf/ring.h"

enum {
	CPUS_PER_RING = 16,
	/* A ring holds about a second of typical samples, within these bounds. */
	TYPICAL_SAMPLE_SIZE = 4096,
	SMALLEST_RING = 1 << 20,
	LARGEST_RING = 32 << 20,
	STACKS_PER_RING = 4,
	SMALLEST_RING_WITH_HEAP = 16 << 20, /* allocations come in bursts */
};

struct capture {
	struct record_source source;
	struct kernel_namer kernel_namer;
	struct programs *programs;
	struct cpu_events *events;
	struct ring_plan plan;
	int epoll_fd;
	int tracepoint_fd;
	struct ring process_ring;
	struct ring heap_ring; /* zeroed without --heap */
	VECTOR(struct ring) sample_rings;
	struct ring *current_ring; /* of the last sample returned, which is not yet consumed */
	struct reorder_buffer records;
	uint64_t previous_watermark_ns;
	uint64_t delivered_ns; /* of the last sample */
	uint64_t gap_ended_ns;
};

DEFINE_SCOPED(capture)

/* An NMI cannot wait for a ring's lock, so hardware events use one ring per CPU. */
static struct ring_plan plan_rings(const struct capture_options *options, uint32_t cpu_count)
{
	bool is_hardware = sampled_event_is_hardware(&options->event);
	struct ring_plan plan = {.cpu_count = cpu_count,
				 .cpus_per_ring = is_hardware ? 1 : CPUS_PER_RING};
	uint64_t rate = sampled_event_is_clock(&options->event) ?
				NS_PER_SECOND / capture_get_default_period(options) :
				options->frequency;
	uint64_t busy_cpus = MIN(plan.cpus_per_ring, sysconf(_SC_NPROCESSORS_ONLN));
	uint64_t required_size = MIN(busy_cpus * rate * TYPICAL_SAMPLE_SIZE, LARGEST_RING);

	plan.rings_per_class = howmany(cpu_count, plan.cpus_per_ring);
	plan.ring_count = options->waits ? RING_CLASS_SWEEPS * plan.rings_per_class + 1 :
					   plan.rings_per_class;
	plan.ring_size = options->heap.is_enabled ? SMALLEST_RING_WITH_HEAP : SMALLEST_RING;
	while (plan.ring_size <
	       MAX(required_size, (uint64_t)STACKS_PER_RING * options->max_stack_size))
		plan.ring_size *= 2;
	return plan;
}

static struct error *open_sampler(struct capture *capture, const struct capture_options *options)
{
	const struct sampled_event *event = &options->event;
	int program = programs_get_sampler_fd(capture->programs);
	uint64_t period = capture_get_default_period(options);
	struct perf_event_attr attributes = {
		.type = event->type,
		.config = event->config,
		.freq = !period,
		.sample_period = period ?: options->frequency,
		.exclude_idle = !sampled_event_is_hardware(event),
	};

	if (event->type == EVENT_TYPE_PROBE)
		return nullptr;
	if (event->type == PERF_TYPE_TRACEPOINT)
		return perf_event_attach_tracepoint(event->config, program,
						    &capture->tracepoint_fd);

	struct error *err = cpu_events_add_sampler(capture->events, &attributes, program);

	if (!err || !sampled_event_is_hardware(event) ||
	    (err->code != ENOENT && err->code != EOPNOTSUPP))
		return err;
	error_destroy(err);
	return error_create(ENOTSUP,
			    "this machine cannot sample %s (virtual ones often have no hardware "
			    "counters); leave -e out to sample CPU time",
			    event->name);
}

/* Edge-triggered, since a ring counts as readable whenever it is not empty. */
static struct error *open_ring(struct capture *capture, struct ring *ring, int fd, size_t size)
{
	struct epoll_event edge = {.events = EPOLLIN | EPOLLET};

	TRY(ring_init(ring, fd, size));
	if (epoll_ctl(capture->epoll_fd, EPOLL_CTL_ADD, fd, &edge))
		return error_from_errno("cannot add a ring buffer to the epoll set");
	return nullptr;
}

static struct error *open_rings(struct capture *capture)
{
	const struct heap_bpf *heap = programs_get_heap_probes(capture->programs);

	if (heap)
		TRY(open_ring(capture, &capture->heap_ring, heap_probes_get_ring_fd(heap),
			      HEAP_RING_SIZE));
	log_debug("using rings of %zu bytes in all",
		  PROCESS_RING_SIZE + capture->heap_ring.size +
			  (size_t)capture->plan.ring_count * capture->plan.ring_size);
	TRY(open_ring(capture, &capture->process_ring,
		      programs_get_process_ring_fd(capture->programs), PROCESS_RING_SIZE));
	for (uint32_t i = 0; i < capture->plan.ring_count; i++)
		TRY(open_ring(capture, vector_get_or_extend(&capture->sample_rings, i),
			      programs_get_sample_ring_fd(capture->programs, i),
			      capture->plan.ring_size));
	return nullptr;
}

/* A record that is still being written hides those behind it, so the batch must end before it. */
static void limit_watermark(struct capture *capture, uint64_t last_seen_ns)
{
	capture->source.watermark_ns = MIN(capture->source.watermark_ns,
					   MAX(last_seen_ns, capture->previous_watermark_ns));
}

static void drain_ring(struct capture *capture, struct ring *ring)
{
	uint64_t last_seen_ns = 0;

	for (const struct record_header *record; (record = ring_peek(ring)); ring_consume(ring)) {
		size_t size = ring->record_size;

		if (record->kind == RECORD_EXEC)
			size = sizeof(struct process_record) +
			       ((const struct process_record *)record)->command_line_size;
		memcpy(reorder_buffer_add(&capture->records, *record, size), record, size);
		last_seen_ns = record->time_ns;
	}
	if (ring->is_blocked)
		limit_watermark(capture, last_seen_ns);
}

static struct error *bridge_gap(struct capture *capture, uint64_t from_ns)
{
	struct record_header begin = {.kind = RECORD_GAP_BEGIN};
	struct record_header end = {.kind = RECORD_GAP_END, .time_ns = clock_get_time_ns()};

	begin.time_ns = MAX(from_ns, capture->gap_ended_ns);
	capture->gap_ended_ns = end.time_ns;
	reorder_buffer_add(&capture->records, begin, sizeof(begin));
	reorder_buffer_add(&capture->records, end, sizeof(end));
	return programs_find_targets(capture->programs, end.time_ns, &capture->records);
}

static struct error *begin_batch(struct record_source *source)
{
	struct capture *capture = container_of(source, struct capture, source);
	struct epoll_event edges[64];

	epoll_wait(capture->epoll_fd, edges, ARRAY_SIZE(edges), 0);
	capture->previous_watermark_ns = capture->source.watermark_ns;
	capture->source.watermark_ns = clock_get_time_ns();
	drain_ring(capture, &capture->process_ring);
	if (capture->heap_ring.size) {
		drain_ring(capture, &capture->heap_ring);
		heap_probes_take_losses(programs_get_heap_probes(capture->programs),
					capture->source.watermark_ns, &capture->records);
	}
	TRY(programs_register_joined_threads(capture->programs));

	uint64_t mappings_lost_ns =
		cpu_events_drain(capture->events, capture->programs, &capture->records);
	uint64_t processes_lost_ns = programs_take_process_loss(capture->programs);

	if (mappings_lost_ns || processes_lost_ns)
		TRY(bridge_gap(capture, MIN(mappings_lost_ns ?: UINT64_MAX,
					    processes_lost_ns ?: UINT64_MAX)));
	reorder_buffer_sort(&capture->records);
	return nullptr;
}

static const struct record_header *next_record(struct record_source *source, size_t *sample_size)
{
	struct capture *capture = container_of(source, struct capture, source);
	const struct record_header *oldest = nullptr;
	struct ring *oldest_ring = nullptr;

	if (capture->current_ring)
		ring_consume(TAKE(capture->current_ring));
	vector_for_each(ring, &capture->sample_rings) {
		const struct record_header *sample = ring_peek(ring);

		/* A sweep can block for a long time, and takes its timestamp only on completion. */
		if (ring->is_blocked && ring - capture->sample_rings.items <
						RING_CLASS_SWEEPS * capture->plan.rings_per_class)
			limit_watermark(capture, capture->delivered_ns);
		if (sample && (!oldest || sample->time_ns < oldest->time_ns)) {
			oldest = sample;
			oldest_ring = ring;
		}
	}
	if (oldest && oldest->time_ns > capture->source.watermark_ns)
		oldest = nullptr;

	const struct record_header *other = reorder_buffer_take(
		&capture->records, oldest ? oldest->time_ns : capture->source.watermark_ns);

	if (other)
		probe_set_handle_record(programs_get_probe_set(capture->programs), other);
	if (other || !oldest)
		return other;
	if (oldest->kind == RECORD_RETURN_SITE)
		probe_set_handle_record(programs_get_probe_set(capture->programs), oldest);
	capture->current_ring = oldest_ring;
	capture->delivered_ns = oldest->time_ns;
	*sample_size = oldest_ring->record_size;
	return oldest;
}

static struct loss_count get_loss_total(struct record_source *source, uint32_t cpu, bool is_wait)
{
	const struct capture *capture = container_of(source, struct capture, source);

	return programs_get_cpu_state(capture->programs, cpu)
		->lost[is_wait ? RING_CLASS_WAITS : RING_CLASS_EVENTS];
}

static uint64_t store_process_settings(struct record_source *source, uint32_t pid,
				       const struct process_settings *settings)
{
	programs_set_process(container_of(source, struct capture, source)->programs, pid, settings);
	return clock_get_time_ns();
}

static void store_linked_stacks(struct record_source *source, uint32_t tid,
				const struct linked_stacks *stacks)
{
	programs_set_linked_stacks(container_of(source, struct capture, source)->programs, tid,
				   stacks);
}

/* The kernel resolves each address, so new modules and BPF programs need no table refresh. */
static const char *format_kernel_address(const struct kernel_namer *namer, uint64_t address)
{
	const struct capture *capture = container_of(namer, struct capture, kernel_namer);
	struct kernel_name_request request = {.address = address};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &request, .ctx_size_in = sizeof(request));
	const char *text;
	int program_fd = programs_get_kernel_namer_fd(capture->programs, &text);

	return bpf_prog_test_run_opts(program_fd, &run) ? nullptr : text;
}

static void init_source(struct capture *capture)
{
	capture->kernel_namer.format_address = format_kernel_address;
	capture->source = (struct record_source){
		.begin_batch = begin_batch,
		.next_record = next_record,
		.arch = HOST_UNWIND_ARCH,
		.process_access = &live_process_access,
		.kernel_namer = &capture->kernel_namer,
		.get_loss_total = get_loss_total,
		.cpu_count = capture->plan.cpu_count,
		.store_process_settings = store_process_settings,
		.store_linked_stacks = store_linked_stacks,
	};
}

struct error *capture_create(const struct capture_options *options, struct capture **out)
{
	scoped(capture) struct capture *capture = NEW(struct capture);
	int cpu_count = libbpf_num_possible_cpus();

	capture->tracepoint_fd = -1;
	capture->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (cpu_count < 0 || capture->epoll_fd < 0)
		return error_from_errno("cannot create an epoll set");
	capture->plan = plan_rings(options, cpu_count);
	init_source(capture);
	capture->source.timed_function_names = options->timed_functions.items;
	capture->source.max_stack_size = options->max_stack_size;
	TRY(programs_create(options, &capture->plan, &capture->programs));
	TRY(open_rings(capture));
	TRY(cpu_events_create(cpu_count, capture->epoll_fd, &capture->events));
	TRY(open_sampler(capture, options));
	if (!targets_are_empty(&options->targets)) {
		/* This search supersedes earlier records, which have no mappings. */
		while (ring_peek(&capture->process_ring))
			ring_consume(&capture->process_ring);
		TRY(programs_find_targets(capture->programs, clock_get_time_ns(),
					  &capture->records));
	}
	TRY(probe_set_start(programs_get_probe_set(capture->programs), &capture->records));
	*out = TAKE(capture);
	return nullptr;
}

void capture_destroy(struct capture *capture)
{
	if (!capture)
		return;
	cpu_events_destroy(capture->events);
	ring_deinit(&capture->process_ring);
	ring_deinit(&capture->heap_ring);
	vector_for_each(ring, &capture->sample_rings)
		ring_deinit(ring);
	free(capture->sample_rings.items);
	programs_destroy(capture->programs);
	reorder_buffer_release(&capture->records);
	fd_release(&capture->epoll_fd);
	fd_release(&capture->tracepoint_fd);
	free(capture);
}

struct record_source *capture_get_source(struct capture *capture)
{
	return &capture->source;
}

void capture_set_sampling(struct capture *capture, bool on)
{
	programs_set_sampling(capture->programs, on);
	cpu_events_set_sampling(capture->events, on);
}

int capture_get_fd(const struct capture *capture)
{
	return capture->epoll_fd;
}

struct programs *capture_get_programs(const struct capture *capture)
{
	return capture->programs;
}

uint32_t capture_get_cpu_count(const struct capture *capture)
{
	return capture->plan.cpu_count;
}

bool capture_has_pending_side_band(struct capture *capture)
{
	return ring_peek(&capture->process_ring) || cpu_events_have_records(capture->events);
}
