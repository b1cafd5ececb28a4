#include "session/recorder.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/memory_budget.h"
#include "pipeline/pipeline.h"
#include "session/duty_cycle.h"
#include "session/poll_policy.h"
#include "session/stop_signals.h"
#include "session/sweeper.h"
#include "source/bpf/capture.h"
#include "source/bpf/unsampled_time.h"

/* Including the time to write, the file is less than one second out of date. */
#define FLUSH_INTERVAL_NS (800 * NS_PER_MS)
/* A sweep runs this long before a flush, and skips waits shorter than this. */
#define SWEEP_MIN_AGE_NS (100 * NS_PER_MS)
#define IO_TIMEOUT_NS (2 * NS_PER_SECOND)
#define IO_POLL_INTERVAL_NS (100 * NS_PER_MS)

enum { NICE_VALUE = -20 };

struct recorder {
	const struct recorder_options *options;
	const struct recorder_job *job;
	struct capture_options capture_options;
	struct capture *capture;
	struct pipeline *pipeline;
	struct poll_policy poll_policy;
	int signal_fd;
	struct utsname system;
	struct recording recording;
	struct duty duty;
	struct sweeper sweeper;
	uint64_t paused_since_ns; /* 0 while sampling */
};

void recorder_outcome_release(struct recorder_outcome *outcome)
{
	intern_table_release(&outcome->diagnostics);
}

static void prepare_own_process(void)
{
	struct rlimit file_limit;

	/* A core dump would contain the targets' stacks. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Our threads use little CPU, but must be scheduled among thousands of target threads. */
	setpriority(PRIO_PROCESS, 0, NICE_VALUE);
	memory_budget_enforce();
	/* A fixed threshold returns the old buffers of growing tables to the kernel. */
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
	getrlimit(RLIMIT_NOFILE, &file_limit);
	file_limit.rlim_cur = file_limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &file_limit);
}

static struct sample_types make_sample_types(const struct capture_options *capture)
{
	struct sample_types types = sample_types_make_for_event(
		capture->event.name, sampled_event_is_clock(&capture->event), capture->waits);

	if (capture->waits)
		types.items[types.count++] =
			(struct sample_type){AWAIT_TYPE_NAME, NANOSECONDS_UNIT};
	if (capture->heap.is_enabled)
		heap_add_types(&types);
	return types;
}

static struct heap_settings make_heap_settings(const struct capture_options *capture)
{
	struct heap_settings heap = {.is_attached =
					     capture->heap.is_enabled && !capture->command_pid};

	while (capture->heap.is_enabled && !heap.session_id)
		arc4random_buf(&heap.session_id, sizeof(heap.session_id));
	return heap;
}

static void describe_recording(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;

	uname(&recorder->system);
	recorder->recording = (struct recording){
		.start_ns = clock_get_time_ns(),
		.start_realtime_ns = clock_read(CLOCK_REALTIME),
		.start_monotonic_ns = clock_read_host_monotonic(),
		.event_name = options->capture.event.name,
		.types = make_sample_types(&options->capture),
		.heap = make_heap_settings(&recorder->capture_options),
		.frequency = options->capture.period ? 0 : options->capture.frequency,
		.period = capture_get_default_period(&options->capture),
		.cpu_count = sysconf(_SC_NPROCESSORS_ONLN),
		.host_name = recorder->system.nodename,
		.kernel_release = recorder->system.release,
		.machine = recorder->system.machine,
		.labels = options->labels,
		.label_count = options->label_count,
		.has_full_command_lines = options->full_command_lines,
	};
}

static bool has_pending_io(const struct recorder *recorder)
{
	return dispatcher_has_pending_io(recorder->pipeline->dispatcher) ||
	       recorder->sweeper.is_running;
}

static struct error *poll_records(struct recorder *recorder)
{
	struct batch_summary batch;

	TRY(pipeline_poll(recorder->pipeline, &batch));
	poll_policy_update(&recorder->poll_policy, &batch,
			   capture_get_source(recorder->capture)->watermark_ns);
	if (recorder->sweeper.is_incomplete)
		sweeper_start(&recorder->sweeper, recorder->sweeper.age_ns);
	return nullptr;
}

static bool can_skip_poll(struct recorder *recorder, uint64_t now)
{
	return poll_policy_can_skip(&recorder->poll_policy, now) && !has_pending_io(recorder) &&
	       !capture_has_pending_side_band(recorder->capture);
}

enum wake_reason { WAKE_TIMEOUT, WAKE_READABLE, WAKE_STOP_REQUESTED };

static enum wake_reason wait_until(struct recorder *recorder, uint64_t deadline_ns,
				   bool poll_stop_events)
{
	const struct launch *command = recorder->job->command;
	struct pollfd poll_fds[] = {
		{poll_stop_events ? recorder->signal_fd : -1, POLLIN},
		{poll_stop_events && command->pid ? command->pid_fd : -1, POLLIN},
		{capture_get_fd(recorder->capture), POLLIN},
		{has_pending_io(recorder) ?
			 io_worker_pool_get_fd(recorder->pipeline->natives.io_worker_pool) :
			 -1,
		 POLLIN},
	};
	uint64_t now = clock_get_time_ns();
	struct timespec timeout = timespec_from_ns(deadline_ns - MIN(now, deadline_ns));

	if (!ppoll(poll_fds, ARRAY_SIZE(poll_fds), &timeout, nullptr))
		return WAKE_TIMEOUT;
	if ((poll_fds[0].revents && stop_signals_take(recorder->signal_fd, command)) ||
	    poll_fds[1].revents)
		return WAKE_STOP_REQUESTED;
	return WAKE_READABLE;
}

static struct error *poll_until_io_completes(struct recorder *recorder)
{
	uint64_t deadline_ns = clock_get_time_ns() + IO_TIMEOUT_NS;

	TRY(poll_records(recorder));
	while (has_pending_io(recorder) && clock_get_time_ns() < deadline_ns) {
		wait_until(recorder, clock_get_time_ns() + IO_POLL_INTERVAL_NS, false);
		TRY(poll_records(recorder));
	}
	return nullptr;
}

/* First sweeps the open waits, so that they are reported up to the present. */
static struct error *stop_sampling(struct recorder *recorder)
{
	struct error *err = nullptr;

	if (recorder->options->capture.waits && recorder->sweeper.is_running)
		err = poll_until_io_completes(recorder);
	if (recorder->options->capture.waits && !err) {
		sweeper_start(&recorder->sweeper, 0);
		err = poll_until_io_completes(recorder);
	}
	capture_set_sampling(recorder->capture, false);
	return err;
}

static void report_pause(struct recorder *recorder, uint64_t until_ns)
{
	struct pause pause = {recorder->paused_since_ns, until_ns};

	if (!pause.start_ns || pause.start_ns >= until_ns)
		return;
	queue_push_event(recorder->pipeline->natives.queue,
			 (struct event){.kind = EVENT_PAUSE, .pause = pause});
	recorder->paused_since_ns = until_ns;
}

/* Turns sampling on or off for `now`. Sets `change_ns` to the time of the next transition. */
static struct error *apply_duty_cycle(struct recorder *recorder, uint64_t now, uint64_t *change_ns)
{
	bool on = duty_is_on(&recorder->duty, now, change_ns);

	if (on && recorder->paused_since_ns) {
		capture_set_sampling(recorder->capture, true);
		report_pause(recorder, now);
		recorder->paused_since_ns = 0;
	} else if (!on && !recorder->paused_since_ns) {
		TRY(stop_sampling(recorder));
		recorder->paused_since_ns = clock_get_time_ns();
	}
	return nullptr;
}

static void flush_output(struct recorder *recorder)
{
	uint64_t until_ns = dispatcher_report_losses(recorder->pipeline->dispatcher);

	if (recorder->options->capture.waits)
		until_ns = MIN(until_ns, recorder->sweeper.swept_until_ns);
	report_pause(recorder, until_ns);
	pipeline_flush(recorder->pipeline, until_ns);
}

static struct error *run_poll_loop(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	uint64_t start_ns = recorder->recording.start_ns;
	uint64_t end_ns = options->duration_ns ? start_ns + options->duration_ns : UINT64_MAX;
	uint64_t flush_ns = start_ns + FLUSH_INTERVAL_NS;
	uint64_t sweep_ns = options->capture.waits ? flush_ns - SWEEP_MIN_AGE_NS : UINT64_MAX;
	uint64_t duty_ns;

	for (uint64_t now = clock_get_time_ns(); !pipeline_has_failed(recorder->pipeline);
	     now = clock_get_time_ns()) {
		if (now >= end_ns || targets_have_ended(&options->capture.targets)) {
			launch_end(recorder->job->command);
			break;
		}
		if (now >= sweep_ns) {
			sweeper_start(&recorder->sweeper, SWEEP_MIN_AGE_NS);
			sweep_ns = now + FLUSH_INTERVAL_NS;
		}
		if (now >= flush_ns) {
			flush_output(recorder);
			flush_ns = now + FLUSH_INTERVAL_NS;
		}
		TRY(apply_duty_cycle(recorder, now, &duty_ns));

		uint64_t deadline_ns = MIN(MIN(flush_ns, sweep_ns), MIN(end_ns, duty_ns));
		enum wake_reason reason = wait_until(
			recorder, MIN(now + recorder->poll_policy.interval_ns, deadline_ns), true);

		if (reason == WAKE_STOP_REQUESTED)
			break;
		now = clock_get_time_ns();
		if (reason != WAKE_TIMEOUT || now >= deadline_ns || !can_skip_poll(recorder, now))
			TRY(poll_records(recorder));
	}
	return nullptr;
}

static struct error *start_recording(struct recorder *recorder)
{
	const struct recorder_job *job = recorder->job;
	const struct recorder_options *options = recorder->options;

	TRY(poll_until_io_completes(recorder));
	describe_recording(recorder);
	recorder->paused_since_ns = recorder->recording.start_ns;
	recorder->duty =
		duty_begin(options->duty_ns, options->duty_cycle_ns, recorder->paused_since_ns);
	recorder->sweeper = (struct sweeper){capture_get_programs(recorder->capture),
					     recorder->pipeline->natives.io_worker_pool,
					     recorder->recording.start_ns};
	TRY(apply_duty_cycle(recorder, recorder->paused_since_ns, &(uint64_t){0}));
	/* Runtimes are detected from samples, and an idle process is sampled only by a sweep. */
	if (options->capture.waits && !recorder->capture_options.command_pid)
		sweeper_start(&recorder->sweeper, 0);
	if (job->command->pid)
		TRY(launch_start(job->command));
	if (job->output)
		TRY(output_publish(job->output));
	recorder->poll_policy = poll_policy_create(options->capture.frequency);
	pipeline_begin(recorder->pipeline, &recorder->recording);
	return nullptr;
}

static struct error *stop_recording(struct recorder *recorder)
{
	struct error *err = stop_sampling(recorder);
	uint64_t end_ns = clock_get_time_ns();

	err = err ?: poll_until_io_completes(recorder);
	report_pause(recorder, end_ns);
	pipeline_end(recorder->pipeline, end_ns);
	return err;
}

static struct error *keep_first_error(struct error *first, struct error *second)
{
	if (!first)
		return second;
	error_destroy(second);
	return first;
}

static void read_bpf_counters(const struct capture *capture, struct recorder_outcome *outcome)
{
	scoped(memory) char *message = unsampled_time_describe(capture_get_programs(capture),
							       capture_get_cpu_count(capture));

	if (message)
		intern_add(&outcome->diagnostics, message, strlen(message));
	for (uint32_t cpu = 0; cpu < capture_get_cpu_count(capture); cpu++) {
		const struct cpu_state *counters =
			programs_get_cpu_state(capture_get_programs(capture), cpu);

		outcome->taken += counters->taken;
		outcome->outside += counters->outside;
	}
}

static struct error *create_pipeline(struct recorder *recorder, struct intern_table *diagnostics)
{
	const struct recorder_options *options = recorder->options;
	struct sample_types types = make_sample_types(&options->capture);
	struct pipeline_options pipeline_options = {
		.input = {.source = capture_get_source(recorder->capture),
			  .diagnostics = diagnostics,
			  .command_pid = recorder->capture_options.command_pid,
			  .allocation_type = MAX(heap_find_first_type(&types), 0),
			  .command_lines = options->capture.command_lines},
		.profile = recorder->job->profile,
		.sink = recorder->job->sink,
		.debug_search = options->debug_search,
		.names_locks = options->capture.waits,
		.lines = options->lines,
		.samples_per_second = options->capture.frequency * sysconf(_SC_NPROCESSORS_ONLN),
	};

	return pipeline_create(&pipeline_options, &recorder->pipeline);
}

static struct error *run_recording(struct recorder *recorder, struct recorder_outcome *outcome)
{
	if (recorder->signal_fd < 0)
		return error_from_errno("cannot create a signalfd");
	TRY(capture_create(&recorder->capture_options, &recorder->capture));
	TRY(create_pipeline(recorder, &outcome->diagnostics));

	struct error *err = start_recording(recorder);

	if (!err) {
		err = run_poll_loop(recorder);
		err = keep_first_error(err, stop_recording(recorder));
	}
	read_bpf_counters(recorder->capture, outcome);
	return keep_first_error(err, pipeline_finish(recorder->pipeline, &outcome->cpu_ns));
}

struct error *recorder_run(const struct recorder_options *options, const struct recorder_job *job,
			   struct recorder_outcome *outcome)
{
	struct recorder recorder = {
		.options = options,
		.job = job,
		.capture_options = options->capture,
		.signal_fd = stop_signals_open(),
	};

	if (targets_are_empty(&options->capture.targets)) {
		recorder.capture_options.command_pid = job->command->pid;
		recorder.capture_options.command_name = job->command->name;
	}
	prepare_own_process();

	struct error *err = run_recording(&recorder, outcome);

	pipeline_destroy(recorder.pipeline);
	capture_destroy(recorder.capture);
	fd_release(&recorder.signal_fd);
	outcome->cpu_ns += clock_read(CLOCK_PROCESS_CPUTIME_ID);
	return err;
}

int recorder_await_command(struct launch *command)
{
	scoped(fd) int signals = stop_signals_open();
	struct pollfd poll_fds[] = {{signals, POLLIN}, {command->pid_fd, POLLIN}};

	while (command->pid && command->channel < 0 && !poll_fds[1].revents) {
		poll(poll_fds, ARRAY_SIZE(poll_fds), -1);
		stop_signals_take(signals, command);
	}
	return launch_wait(command);
}
