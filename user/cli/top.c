#include <signal.h>

#include "cli/command.h"
#include "cli/frames_option.h"
#include "cli/recording_options.h"
#include "render/top/top.h"
#include "source/bpf/requirements.h"

struct top_settings {
	struct recording_settings *recording;
	enum frame_set frames;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct top_settings *settings = state->input;

	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	state->child_inputs[0] = settings->recording;
	state->child_inputs[1] = &settings->frames;
	return 0;
}

/* A recording ends with its command. If that ignores SIGTERM, a second call acts like Ctrl-C. */
static void end_recording(void *context)
{
	struct launch *command = context;

	if (command->pid && !command->was_sent_sigterm)
		launch_end(command);
	else
		kill(getpid(), SIGINT);
}

static struct error *record_to_live_view(const struct recording_settings *settings,
					 enum frame_set frames, struct launch *command)
{
	TRY(requirements_check());
	if (settings->command.arguments)
		TRY(launch_prepare(&settings->command, command));

	scoped(profile) struct profile *profile = profile_create();
	scoped(sink) struct sink *view = top_create(
		&(struct top_options){profile, frames, DEFAULT_TRACE_PATH, end_recording, command});
	scoped(recorder_outcome) struct recorder_outcome outcome = {0};
	struct recorder_job job = {.profile = profile, .sink = view, .command = command};
	struct error *err = recorder_run(&settings->recorder, &job, &outcome);

	/* The command has no purpose once the view cannot be written. */
	if (err)
		launch_end(command);
	if (!err || err->code != EPIPE)
		return err;
	error_destroy(err);
	return nullptr;
}

static int run_top(int argc, char **argv)
{
	static const struct argp_child children[] = {{&recording_argp}, {&frames_option_argp}, {}};
	static const struct argp argp = {
		nullptr, parse_option, "[-- COMMAND [ARGUMENT...]]",
		"Show the hottest functions, live. The last line lists the keys; q quits.",
		children};
	scoped(recording_settings) struct recording_settings settings =
		recording_settings_get_defaults();
	struct top_settings top_settings = {.recording = &settings};
	struct launch command = {0};

	settings.command.keeps_stdout = true;
	command_parse(&argp, argc, argv, &top_settings);

	int own_status =
		command_finish(record_to_live_view(&settings, top_settings.frames, &command));

	return recorder_await_command(&command) ?: own_status;
}

static const struct command top_command = {"top", "Show the hottest functions, live", run_top};
REGISTER(command, top_command);
