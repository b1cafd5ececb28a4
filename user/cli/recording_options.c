#include "cli/recording_options.h"

#include <inttypes.h>

#include "abi/heap_interval.h"
#include "abi/timed_call.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/command.h"
#include "session/heap_library.h"
#include "source/bpf/call_timer.h"
#include "source/bpf/heap_probes.h"
#include "source/bpf/perf_event.h"

enum {
	OPTION_MAX_STACK_SIZE = 0x200,
	OPTION_NO_KERNEL,
	OPTION_WALL,
	OPTION_LATENCY,
	OPTION_HEAP,
	OPTION_HEAP_INTERVAL,
	OPTION_NO_CMDLINE,
	OPTION_CMDLINE,
	OPTION_NO_INLINE,
	OPTION_INLINE,
	OPTION_DEBUG_DIR,
	OPTION_DEBUGINFOD,
	OPTION_JVM_ATTACH,
	OPTION_AS_ROOT,
	OPTION_LABEL,
	OPTION_CALL_GRAPH,
};

#define MAX_EVENT_PERIOD (UINT64_C(1) << 48)

enum { MAX_FREQUENCY = 100000, MIN_STACK_SIZE_LIMIT = 1024 };

static const struct argp_option options[] = {
	{.doc = "What to record (without these, the command):", .group = 1},
	{"pid", 'p', "PID,...", 0, "Processes, with all their threads and descendants"},
	{"tid", 't', "TID,...", 0, "Only these threads"},
	{"cgroup", 'G', "PATH", 0, "A cgroup and all below it"},
	{"all", 'a', nullptr, 0, "All processes"},
	{"duration", 'd', "TIME", 0, "Stop after this long: 10, 500ms, 2m"},
	{"as-root", OPTION_AS_ROOT, nullptr, 0,
	 "Under sudo, run the command as root and not as you"},

	{.doc = "Sampling:", .group = 2},
	{"wall", OPTION_WALL, nullptr, 0, "Also record waiting: locks, disk, network, sleep"},
	{"heap", OPTION_HEAP, nullptr, 0, "Also record memory allocations and leaks"},
	{"heap-interval", OPTION_HEAP_INTERVAL, "SIZE", 0,
	 "--heap, with this mean distance between samples (adapts from 4K to 4M)"},
	{"latency", OPTION_LATENCY, "[FILE:]FUNC", 0,
	 "Also time every call of a native function, or span:NAME of annotate.h; may be repeated"},
	{"freq", 'F', "HZ", 0, "Samples a second on each CPU"},
	{"event", 'e', "EVENT", 0,
	 "Not cpu-clock but page-faults, major-faults, context-switches, cycles, ..., rNNN, SUBSYSTEM:TRACEPOINT, uprobe:[FILE:]FUNC or usdt:[FILE:]PROVIDER:NAME"},
	{"count", 'c', "N", 0, "Sample every Nth event, up to the rate of -F"},
	{"max-stack-size", OPTION_MAX_STACK_SIZE, "SIZE", 0,
	 "Maximum stack size to copy (1M; up to 8M)"},
	{"no-kernel", OPTION_NO_KERNEL, nullptr, 0, "Leave kernel frames out"},
	{nullptr, 'g', nullptr, 0, "Accepted as in perf; stacks are always recorded"},
	{"call-graph", OPTION_CALL_GRAPH, "MODE", OPTION_HIDDEN},

	{.doc = "Names:", .group = 3},
	{"no-inline", OPTION_NO_INLINE, nullptr, 0,
	 "Do not read inlined functions and source lines"},
	{"inline", OPTION_INLINE, nullptr, 0, "Read inlined functions and source lines"},
	{"debug-dir", OPTION_DEBUG_DIR, "DIR", 0, "Look for debug files here too"},
	{"debuginfod", OPTION_DEBUGINFOD, nullptr, 0, "Fetch debug files from $DEBUGINFOD_URLS"},
	{"jvm-attach", OPTION_JVM_ATTACH, nullptr, OPTION_HIDDEN},
	{"no-cmdline", OPTION_NO_CMDLINE, nullptr, 0, "Leave command lines out"},
	{"cmdline", OPTION_CMDLINE, nullptr, 0,
	 "Store every argument of command lines, secrets included"},
	{"label", OPTION_LABEL, "KEY=VALUE", 0, "Store a label with the recording"},
	{0},
};

struct recording_settings recording_settings_get_defaults(void)
{
	return (struct recording_settings){
		.recorder = {.capture = {.event = CPU_CLOCK_EVENT,
					 .frequency = DEFAULT_FREQUENCY,
					 .kernel_stacks = true,
					 .command_lines = true},
			     .lines.lines = true},
	};
}

void recording_settings_release(struct recording_settings *settings)
{
	targets_deinit(&settings->recorder.capture.targets);
	free((void *)settings->recorder.capture.heap.library_path);
	vector_deinit(&settings->recorder.capture.timed_functions);
	vector_deinit(&settings->debug_directories);
	vector_for_each(label, &settings->labels)
		free((void *)label->key);
	vector_deinit(&settings->labels);
}

static struct error *set_duration(uint64_t *duration_ns, const char *text)
{
	TRY(units_parse_duration(text, duration_ns));
	return *duration_ns ? nullptr :
			      error_create(EINVAL, "expected more than 0, got '%s'", text);
}

static struct error *set_max_stack_size(uint32_t *out, const char *text)
{
	uint64_t size;

	TRY(units_parse_size(text, &size));
	if (size < MIN_STACK_SIZE_LIMIT || size > MAX_STACK_SIZE)
		return error_create(EINVAL, "expected a size between 1K and 8M, got '%s'", text);
	*out = size;
	return nullptr;
}

static struct error *set_heap_interval(struct heap_options *heap, const char *text)
{
	heap->is_enabled = true;
	TRY(units_parse_size(text, &heap->interval));
	if (!heap->interval || heap->interval > MAX_FIXED_HEAP_INTERVAL)
		return error_create(EINVAL, "expected a size between 1 and 1G, got '%s'", text);
	return nullptr;
}

static struct error *resolve_heap_options(struct recording_settings *settings)
{
	struct capture_options *capture = &settings->recorder.capture;
	char *path = nullptr;

	if (!capture->heap.is_enabled)
		return nullptr;
	TRY(heap_library_find(&path));
	capture->heap.library_path = path;
	capture->heap.preloads = targets_are_empty(&capture->targets) &&
				 !command_has_static_allocator(settings->command.arguments[0]);
	if (capture->heap.preloads)
		heap_library_set_environment(path, capture->heap.interval);
	return nullptr;
}

static struct error *add_label(struct recording_settings *settings, const char *text)
{
	const char *equals = strchr(text, '=');

	if (!equals || equals == text)
		return error_create(EINVAL, "expected KEY=VALUE, got '%s'", text);
	vector_push(&settings->labels, (struct label){alloc_copy(text, equals - text), equals + 1});
	return nullptr;
}

static struct error *add_timed_function(timed_functions *functions, const char *text)
{
	scoped(memory) char *copy = alloc_string(text);

	TRY(call_timer_parse(copy, &(struct probe_request){}));
	vector_for_each(function, functions)
		if (strcmp(*function, text) == 0)
			return nullptr;
	if (functions->count == MAX_TIMED_FUNCTIONS)
		return error_create(E2BIG, "expected at most %d functions, got %zu",
				    MAX_TIMED_FUNCTIONS, functions->count + 1);
	vector_push(functions, text);
	return nullptr;
}

/* Above its limit, the kernel would silently skip samples. */
static struct error *limit_frequency(struct recording_settings *settings)
{
	uint64_t *frequency = &settings->recorder.capture.frequency;
	uint64_t limit = perf_event_read_max_sample_rate();
	uint64_t steady = perf_event_read_unthrottled_sample_rate();

	if (*frequency <= steady)
		return nullptr;
	if (settings->frequency_was_given && *frequency > limit)
		return error_create(EINVAL,
				    "the kernel allows at most %" PRIu64 " Hz, got %" PRIu64
				    "; lower it, or raise "
				    "kernel.perf_event_max_sample_rate with sysctl",
				    limit, *frequency);
	log_message("sampling at %" PRIu64
		    " Hz, the most that kernel.perf_event_max_sample_rate allows",
		    steady);
	*frequency = steady;
	return nullptr;
}

static struct error *resolve_event_options(struct capture_options *capture)
{
	uint64_t min_period = NS_PER_SECOND / MIN(perf_event_read_max_sample_rate(), MAX_FREQUENCY);

	if (!capture->max_stack_size)
		capture->max_stack_size = sampled_event_is_hardware(&capture->event) ?
						  DEFAULT_MAX_HARDWARE_STACK_SIZE :
						  DEFAULT_MAX_STACK_SIZE;
	if (!sampled_event_is_clock(&capture->event) && capture->waits)
		return error_create(
			EINVAL, "--wall adds waiting to CPU time, so it cannot be combined with %s",
			capture->event.name);
	if (sampled_event_is_clock(&capture->event) && capture->period &&
	    capture->period < min_period)
		return error_create(
			EINVAL,
			"-c counts nanoseconds of cpu-clock, and must be at least %" PRIu64
			", got %" PRIu64,
			min_period, capture->period);
	return nullptr;
}

static void complete_settings(struct recording_settings *settings, const char *name)
{
	struct recorder_options *recorder = &settings->recorder;

	if (targets_are_empty(&recorder->capture.targets) && !settings->command.arguments) {
		log_message("there is nothing to record; name a command, a process or a cgroup:");
		fprintf(stderr,
			"  sudo %s -- make -j8\n"
			"  sudo %s -p 1234 -d 10\n"
			"  sudo %s --cgroup system.slice/nginx.service\n"
			"  sudo %s -a -d 10\n",
			name, name, name, name);
		exit(EXIT_USAGE);
	}
	command_check_option("-F", limit_frequency(settings));
	command_check_option("-e", resolve_event_options(&recorder->capture));
	command_check_option("--heap", resolve_heap_options(settings));
	recorder->debug_search = (struct debug_search){settings->debug_directories.items,
						       settings->debug_directories.count};
	recorder->capture.debug_search = recorder->debug_search;
	recorder->capture.command_arguments = settings->command.arguments;
	recorder->labels = settings->labels.items;
	recorder->label_count = settings->labels.count;
}

static bool is_pid(const char *word)
{
	return *word && !word[strspn(word, "0123456789,")];
}

/* `-p $(pidof nginx)` expands to one argument per pid. */
static void parse_positional_argument(struct recording_settings *settings, char *word,
				      struct argp_state *state)
{
	struct targets *targets = &settings->recorder.capture.targets;
	const struct target_task *last =
		targets->tasks.count ? &targets->tasks.items[targets->tasks.count - 1] : nullptr;

	if (last && !state->quoted && is_pid(word)) {
		command_check_option(last->tid ? "--tid" : "--pid",
				     last->tid ? targets_add_threads(targets, word) :
						 targets_add_processes(targets, word));
		return;
	}
	settings->command.arguments = &state->argv[state->next - 1];
	state->next = state->argc;
}

static bool parse_target_option(struct recording_settings *settings, int key, char *argument)
{
	struct targets *targets = &settings->recorder.capture.targets;

	switch (key) {
	case 'p':
		command_check_option("--pid", targets_add_processes(targets, argument));
		return true;
	case 't':
		command_check_option("--tid", targets_add_threads(targets, argument));
		return true;
	case 'G':
		command_check_option("--cgroup", targets_add_cgroup(targets, argument));
		return true;
	case 'a':
		targets->all = true;
		return true;
	case 'd':
		command_check_option("-d", set_duration(&settings->recorder.duration_ns, argument));
		return true;
	case OPTION_AS_ROOT:
		settings->command.as_root = true;
		return true;
	default:
		return false;
	}
}

static bool parse_sampling_option(struct recording_settings *settings, int key, char *argument)
{
	struct capture_options *capture = &settings->recorder.capture;

	switch (key) {
	case 'F':
		settings->frequency_was_given = true;
		command_check_option(
			"-F", units_parse_integer(argument, 1, MAX_FREQUENCY, &capture->frequency));
		return true;
	case OPTION_MAX_STACK_SIZE:
		command_check_option("--max-stack-size",
				     set_max_stack_size(&capture->max_stack_size, argument));
		return true;
	case 'e':
		command_check_option("-e", sampled_event_find(argument, &capture->event));
		return true;
	case 'c':
		command_check_option(
			"-c", units_parse_integer(argument, 1, MAX_EVENT_PERIOD, &capture->period));
		return true;
	case OPTION_WALL:
		capture->waits = true;
		return true;
	case OPTION_HEAP:
		capture->heap.is_enabled = true;
		return true;
	case OPTION_HEAP_INTERVAL:
		command_check_option("--heap-interval",
				     set_heap_interval(&capture->heap, argument));
		return true;
	case OPTION_LATENCY:
		command_check_option("--latency",
				     add_timed_function(&capture->timed_functions, argument));
		return true;
	case OPTION_NO_KERNEL:
		capture->kernel_stacks = false;
		return true;
	default:
		return key == 'g' || key == OPTION_CALL_GRAPH;
	}
}

static bool parse_naming_option(struct recording_settings *settings, int key, char *argument)
{
	struct recorder_options *recorder = &settings->recorder;

	switch (key) {
	case OPTION_INLINE:
	case OPTION_NO_INLINE:
		recorder->lines.lines = key == OPTION_INLINE;
		return true;
	case OPTION_CMDLINE:
	case OPTION_NO_CMDLINE:
		recorder->capture.command_lines = key == OPTION_CMDLINE;
		recorder->full_command_lines = key == OPTION_CMDLINE;
		return true;
	case OPTION_DEBUG_DIR:
		command_check_option("--debug-dir", debug_file_check_directory(argument));
		vector_push(&settings->debug_directories, argument);
		return true;
	case OPTION_DEBUGINFOD:
		command_check_option("--debuginfod", line_service_check_servers());
		recorder->lines.debuginfod = true;
		return true;
	case OPTION_JVM_ATTACH:
		return true;
	case OPTION_LABEL:
		command_check_option("--label", add_label(settings, argument));
		return true;
	default:
		return false;
	}
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct recording_settings *settings = state->input;

	if (key == ARGP_KEY_ARG)
		parse_positional_argument(settings, argument, state);
	else if (key == ARGP_KEY_SUCCESS)
		complete_settings(settings, state->name);
	else if (!parse_target_option(settings, key, argument) &&
		 !parse_sampling_option(settings, key, argument) &&
		 !parse_naming_option(settings, key, argument))
		return ARGP_ERR_UNKNOWN;
	return 0;
}

const struct argp recording_argp = {options, parse_option};
