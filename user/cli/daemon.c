#include <malloc.h>
#include <signal.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/log_queue.h"
#include "base/units.h"
#include "cli/closing_lines.h"
#include "cli/command.h"
#include "cli/interval_line.h"
#include "cli/recording_options.h"
#include "session/system_metrics.h"
#include "source/bpf/requirements.h"

#define DEFAULT_DIRECTORY "/var/lib/unspool"
#define DEFAULT_INTERVAL_NS (60 * NS_PER_SECOND)
#define DEFAULT_MAX_SIZE (UINT64_C(1) << 30)
#define HOST_PID_NAMESPACE 0xeffffffc /* the kernel's PROC_PID_INIT_INO */
#define SYMBOL_DELAY_NS (5 * NS_PER_SECOND)

enum { DAEMON_FREQUENCY = 49, MIN_SPOOL_SIZE = 16 << 10 };

enum {
	OPTION_DIR = 0x100,
	OPTION_INTERVAL,
	OPTION_KEEP,
	OPTION_MAX_SIZE,
	OPTION_DUTY,
	OPTION_PUSH,
	OPTION_PUSH_FORMAT,
	OPTION_PUSH_AUTH,
	OPTION_PUSH_CA,
};

struct daemon_settings {
	struct recording_settings recording;
	struct spool_options spool;
	uint64_t interval_ns;
	struct pusher_options push;
};

struct daemon {
	struct pusher *pusher; /* nullptr without --push */
	struct sink *rotation;
	struct interval_line line;
	sigset_t rotate_signal;
};

static const struct argp_option options[] = {
	{.doc = "Files:", .group = 4},
	{"dir", OPTION_DIR, "DIR", 0, "Output directory (" DEFAULT_DIRECTORY ")"},
	{"interval", OPTION_INTERVAL, "TIME", 0,
	 "Start a new file this often (60s), and at SIGUSR1"},
	{"keep", OPTION_KEEP, "N", 0, "Delete all but the newest N files"},
	{"max-size", OPTION_MAX_SIZE, "SIZE", 0,
	 "Delete the oldest files above this total (1G without --keep)"},
	{"duty", OPTION_DUTY, "TIME/CYCLE", 0,
	 "Sample only part of the time, at a random offset: 10s/5m"},

	{.doc = "Sending profiles to a server:", .group = 5},
	{"push", OPTION_PUSH, "URL", 0, "Send each file to this server"},
	{"push-format", OPTION_PUSH_FORMAT, "FORMAT", 0,
	 "pprof for Grafana Pyroscope (default), or otlp"},
	{"push-auth", OPTION_PUSH_AUTH, "FILE", 0,
	 "Token, USER:PASSWORD or headers (default: $" PUSH_AUTH_VARIABLE ")"},
	{"push-ca", OPTION_PUSH_CA, "FILE", 0, "Trust these certificates instead of the system's"},
	{0},
};

static struct error *set_interval(uint64_t *interval_ns, const char *text)
{
	TRY(units_parse_duration(text, interval_ns));
	if (*interval_ns < NS_PER_SECOND)
		return error_create(EINVAL, "expected at least 1s, got '%s'", text);
	return nullptr;
}

static struct error *set_max_size(uint64_t *size, const char *text)
{
	TRY(units_parse_size(text, size));
	if (*size < MIN_SPOOL_SIZE)
		return error_create(EINVAL, "expected at least 16K, got '%s'", text);
	return nullptr;
}

static struct error *set_duty(struct recorder_options *recorder, const char *text)
{
	const char *slash = strchr(text, '/');

	if (!slash)
		return error_create(EINVAL, "expected TIME/CYCLE, such as 10s/5m, got '%s'", text);

	scoped(memory) char *time = alloc_copy(text, slash - text);

	TRY(units_parse_duration(time, &recorder->duty_ns));
	TRY(units_parse_duration(slash + 1, &recorder->duty_cycle_ns));
	if (recorder->duty_ns < 100 * NS_PER_MS || recorder->duty_ns > recorder->duty_cycle_ns)
		return error_create(EINVAL, "expected a TIME from 100ms to CYCLE, got '%s'", text);
	return nullptr;
}

static void complete_settings(struct daemon_settings *settings)
{
	struct pusher_options *push = &settings->push;

	if (!push->url && (push->protocol || push->auth_path || push->ca_path))
		command_check_option(
			"--push",
			error_create(EINVAL,
				     "required by --push-format, --push-auth and --push-ca"));
	if (!push->protocol)
		command_check_option("--push-format", protocol_find("pprof", &push->protocol));
	if (!*settings->spool.path)
		command_check_option("--dir", error_create(EINVAL, "expected a path, got ''"));
	if (!settings->spool.keep && !settings->spool.max_size)
		settings->spool.max_size = DEFAULT_MAX_SIZE;
	settings->spool.marks_unsent = push->url;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct daemon_settings *settings = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &settings->recording;
		break;
	case OPTION_DIR:
		settings->spool.path = argument;
		break;
	case OPTION_INTERVAL:
		command_check_option("--interval", set_interval(&settings->interval_ns, argument));
		break;
	case OPTION_KEEP:
		command_check_option("--keep", units_parse_integer(argument, 1, UINT32_MAX,
								   &settings->spool.keep));
		break;
	case OPTION_MAX_SIZE:
		command_check_option("--max-size",
				     set_max_size(&settings->spool.max_size, argument));
		break;
	case OPTION_DUTY:
		command_check_option("--duty", set_duty(&settings->recording.recorder, argument));
		break;
	case OPTION_PUSH:
		settings->push.url = argument;
		break;
	case OPTION_PUSH_FORMAT:
		command_check_option("--push-format",
				     protocol_find(argument, &settings->push.protocol));
		break;
	case OPTION_PUSH_AUTH:
		settings->push.auth_path = argument;
		break;
	case OPTION_PUSH_CA:
		settings->push.ca_path = argument;
		break;
	case ARGP_KEY_SUCCESS:
		complete_settings(settings);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static void rotate_if_signaled(const struct summary *summary, void *context)
{
	struct daemon *daemon = context;

	if (sigtimedwait(&daemon->rotate_signal, nullptr, &(struct timespec){0}) > 0)
		rotation_end_file(daemon->rotation, clock_get_time_ns());
}

static void on_file_complete(const struct interval *interval, void *context)
{
	struct daemon *daemon = context;

	interval_line_print(&daemon->line, interval, daemon->pusher);
	if (daemon->pusher)
		pusher_add(daemon->pusher, interval->timestamp);
}

static struct error *record_to_spool(struct daemon *daemon, const struct daemon_settings *settings,
				     struct spool *spool, struct launch *command)
{
	const struct recorder_options *recorder = &settings->recording.recorder;
	scoped(profile) struct profile *profile = profile_create();
	scoped(recorder_outcome) struct recorder_outcome outcome = {0};
	scoped(sink) struct sink *rotation = rotation_create(&(struct rotation_options){
		.spool = spool,
		.profile = profile,
		.interval_ns = settings->interval_ns,
		.duration_ns = recorder->duration_ns,
		.close_delay_ns =
			recorder->lines.lines || recorder->lines.debuginfod ? SYMBOL_DELAY_NS : 0,
		.on_complete = on_file_complete,
		.context = daemon,
	});
	scoped(sink) struct sink *summary =
		summary_sink_create(profile, rotation, nullptr, rotate_if_signaled, daemon);
	scoped(sink) struct sink *context = system_context_create(summary);
	struct recorder_job job = {.profile = profile, .sink = context, .command = command};

	daemon->rotation = rotation;
	TRY(recorder_run(recorder, &job, &outcome));
	closing_lines_print(summary_sink_get_summary(summary), recorder, &outcome);
	return nullptr;
}

/* Warns at startup, because the summary is printed only when the daemon exits. */
static void warn_if_in_pid_namespace(const struct targets *targets)
{
	struct stat namespace;

	if (!targets->tasks.count && !targets_are_empty(targets) &&
	    !stat("/proc/self/ns/pid", &namespace) && namespace.st_ino != HOST_PID_NAMESPACE)
		log_message("warning: processes outside this pid namespace are not recorded; "
			    "run in the host's pid namespace to include them");
}

static struct error *run_recorder_and_pusher(const struct daemon_settings *settings,
					     struct pusher *pusher, struct launch *command)
{
	struct daemon daemon = {pusher};
	scoped(spool) struct spool *spool = nullptr;

	TRY(requirements_check());
	if (settings->recording.command.arguments)
		TRY(launch_prepare(&settings->recording.command, command));
	/* Blocked after the fork, so that the command does not inherit the signal mask. */
	sigemptyset(&daemon.rotate_signal);
	sigaddset(&daemon.rotate_signal, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &daemon.rotate_signal, nullptr);
	TRY(log_queue_start());
	TRY(spool_open(&settings->spool, &spool));
	warn_if_in_pid_namespace(&settings->recording.recorder.capture.targets);
	if (!pusher)
		return record_to_spool(&daemon, settings, spool, command);
	TRY(pusher_start(pusher, spool));

	struct error *err = record_to_spool(&daemon, settings, spool, command);

	pusher_stop(pusher);

	struct pusher_totals totals = pusher_get_totals(pusher);

	log_message("files pushed: %s; dropped: %s; left for the next start: %s",
		    units_format_count(totals.pushed).text, units_format_count(totals.dropped).text,
		    units_format_count(totals.pending).text);
	return err;
}

static int run_daemon(int argc, char **argv)
{
	static const struct argp_child children[] = {{&recording_argp}, {0}};
	static const struct argp argp = {
		options, parse_option, "[-- COMMAND [ARGUMENT...]]",
		"Record until stopped, writing one file per minute. The defaults are -F 49, --no-inline and --no-cmdline.",
		children};
	struct daemon_settings settings = {
		recording_settings_get_defaults(), {DEFAULT_DIRECTORY}, DEFAULT_INTERVAL_NS};
	scoped(pusher) struct pusher *pusher = nullptr;
	struct launch command = {0};

	settings.recording.recorder.capture.frequency = DAEMON_FREQUENCY;
	settings.recording.recorder.capture.command_lines = false;
	settings.recording.recorder.lines.lines = false;
	command_parse(&argp, argc, argv, &settings);
	mallopt(M_ARENA_MAX, 1); /* per-thread arenas would each retain their peak size */
	if (settings.push.url)
		command_check_option("--push", pusher_create(&settings.push, &pusher));

	int own_status = command_finish(run_recorder_and_pusher(&settings, pusher, &command));

	/* After an error, terminate a command that only sets the duration, but not a recorded one.
	 */
	if (own_status && !targets_are_empty(&settings.recording.recorder.capture.targets))
		launch_end(&command);
	recording_settings_release(&settings.recording);
	log_queue_flush();
	return recorder_await_command(&command) ?: own_status;
}

static const struct command daemon_command = {"daemon", "Record continuously, and push to a server",
					      run_daemon};
REGISTER(command, daemon_command);
