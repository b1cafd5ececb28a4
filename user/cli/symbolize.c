/* unspool symbolize: names a trace's frames afterwards, on any machine. */
#include "base/file_limit.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "format/trace_reader.h"
#include "symbol/symbolizer.h"

enum { OPTION_DEBUG_DIR = 256, OPTION_DEBUGINFOD, OPTION_NO_INLINE };

struct settings {
	const char *trace;
	struct destination_options destination;
	VECTOR(const char *) directories;
	struct symbolizer_options symbols;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct settings *settings = state->input;

	if (key == ARGP_KEY_INIT) {
		state->child_inputs[0] = &settings->destination;
	} else if (key == OPTION_DEBUG_DIR) {
		command_check_option("--debug-dir", debug_file_check_directory(argument));
		vector_push(&settings->directories, argument);
	} else if (key == OPTION_DEBUGINFOD) {
		command_check_option("--debuginfod", line_service_check_servers());
		settings->symbols.debuginfod = true;
	} else if (key == OPTION_NO_INLINE) {
		settings->symbols.lines = false;
	} else if (key == ARGP_KEY_ARG && !state->arg_num) {
		settings->trace = argument;
	} else {
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static struct error *symbolize_trace(const struct settings *settings)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(destination) struct destination destination = {0};
	const struct selection no_filter = {0};

	TRY(destination_open(&destination, &settings->destination, &no_filter, profile));

	scoped(sink) struct sink *stage =
		symbolizer_create(&settings->symbols, profile, &destination.sink);

	TRY(trace_read_path(settings->trace, profile, stage));
	TRY(sink_signal(stage, EVENT_FINISH));
	return destination_publish(&destination);
}

static int run_symbolize(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{"debug-dir", OPTION_DEBUG_DIR, "DIR", 0,
		 "Search DIR for debug files and unstripped programs; may be repeated"},
		{"debuginfod", OPTION_DEBUGINFOD, nullptr, 0,
		 "Download what is missing from the servers in DEBUGINFOD_URLS"},
		{"no-inline", OPTION_NO_INLINE, nullptr, 0, "Add only function names"},
		{0},
	};
	static const struct argp_child children[] = {{&destination_argp}, {0}};
	static const struct argp argp = {
		options, parse_option, "[TRACE] -o FILE",
		"Add function names, inlined calls and source lines to a trace "
		"(default: " DEFAULT_TRACE_PATH
		"). Files are matched by build id or, without one, by content.",
		children};
	struct settings settings = {.trace = DEFAULT_TRACE_PATH, .symbols.lines = true};

	command_parse(&argp, argc, argv, &settings);
	settings.symbols.search =
		(struct debug_search){settings.directories.items, settings.directories.count};
	raise_open_file_limit();

	int status = command_finish(symbolize_trace(&settings));

	free(settings.directories.items);
	return status;
}

static const struct command symbolize_command = {
	"symbolize", "Add names and source lines to a trace from debug files", run_symbolize};
REGISTER(command, symbolize_command);
