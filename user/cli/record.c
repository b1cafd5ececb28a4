#include "base/log.h"
#include "base/units.h"
#include "cli/closing_lines.h"
#include "cli/command.h"
#include "cli/progress.h"
#include "cli/recording_options.h"
#include "format/format.h"
#include "render/hottest.h"
#include "session/system_metrics.h"
#include "source/bpf/requirements.h"

enum { OPTION_FORMAT = 0x100, HOTTEST_ROWS = 5 };

struct record_settings {
	struct recording_settings recording;
	const char *path;
	const char *format;
	bool is_quiet;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct record_settings *settings = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &settings->recording;
	else if (key == 'o')
		settings->path = argument;
	else if (key == 'q')
		settings->is_quiet = true;
	else if (key == OPTION_FORMAT)
		settings->format = argument;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static struct error *record_to_output(const struct record_settings *settings,
				      const struct format *format, struct output *output,
				      struct launch *command)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(recorder_outcome) struct recorder_outcome outcome = {0};
	scoped(sink) struct sink *writer = nullptr;
	struct format_options format_options = {
		profile, output, .is_without_lines = !settings->recording.recorder.lines.lines};

	TRY(format_create_sink(format, &format_options, &writer));

	struct progress progress = {.shares_terminal = command->pid};
	bool is_terminal = isatty(STDERR_FILENO) && !settings->is_quiet;
	scoped(sink) struct sink *hottest = is_terminal ? hottest_create(profile) : nullptr;
	scoped(sink) struct sink *summary = summary_sink_create(
		profile, writer, hottest, is_terminal ? progress_draw : nullptr, &progress);
	scoped(sink) struct sink *context = system_context_create(summary);
	struct error *err =
		recorder_run(&settings->recording.recorder,
			     &(struct recorder_job){profile, context, output, command}, &outcome);

	progress_erase(&progress);
	/*
	 * Terminates a command that only sets the duration. A recorded command runs to completion.
	 */
	if (err && !targets_are_empty(&settings->recording.recorder.capture.targets))
		launch_end(command);
	if (err)
		return err;

	const struct summary *totals = summary_sink_get_summary(summary);

	if (settings->is_quiet && totals->samples && !summary_count_lost(totals))
		return nullptr;
	if (hottest)
		hottest_print(hottest, stderr, HOTTEST_ROWS);
	closing_lines_print(totals, &settings->recording.recorder, &outcome);
	log_message("wrote %s to %s; open it %s", units_format_size(output_get_size(output)).text,
		    output_get_name(output), format->open_hint);
	return nullptr;
}

static struct error *open_output_and_record(struct record_settings *settings,
					    const struct format *format, struct launch *command)
{
	scoped(output) struct output *output = nullptr;

	TRY(requirements_check());
	TRY(output_create(settings->path, &output));
	settings->recording.command.keeps_stdout = strcmp(settings->path, "-") == 0;
	settings->recording.command.stdout_to_stderr = output_is_stdout(output);
	if (settings->recording.command.arguments)
		TRY(launch_prepare(&settings->recording.command, command));

	struct error *err = record_to_output(settings, format, output, command);

	return err ? output_revert(output, err) : nullptr;
}

static int run_record(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{.doc = "Output:", .group = 4},
		{"output", 'o', "FILE", 0, "Output file (" DEFAULT_TRACE_PATH "); - is stdout"},
		{"format", OPTION_FORMAT, "FORMAT", 0, "As for `convert`; else by the extension"},
		{"quiet", 'q', nullptr, 0,
		 "Print no progress, and a summary only if samples are missing"},
		{0},
	};
	static const struct argp_child children[] = {{&recording_argp}, {0}};
	static const struct argp argp = {options, parse_option, "[-- COMMAND [ARGUMENT...]]",
					 "Sample complete call stacks, at 999 Hz by default.",
					 children};
	struct record_settings settings = {recording_settings_get_defaults(), DEFAULT_TRACE_PATH};
	const struct format *format = nullptr;
	struct launch command = {0};

	command_parse(&argp, argc, argv, &settings);
	command_check_option("--format", format_select(settings.format, settings.path, &format));

	int own_status = command_finish(open_output_and_record(&settings, format, &command));

	/* The reader must get EOF even if an unresponsive file system blocks our exit. */
	if (settings.recording.command.stdout_to_stderr)
		fclose(stdout);
	recording_settings_release(&settings.recording);
	return recorder_await_command(&command) ?: own_status;
}

static const struct command record_command = {"record", "Record a command, processes or a cgroup",
					      run_record};
REGISTER(command, record_command);
