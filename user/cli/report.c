/* unspool report: prints tables of time by function, caller, line or group. */
#include "render/report.h"

#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/page_options.h"
#include "render/group_table.h"

enum {
	OPTION_TREE = 256,
	OPTION_CALLERS,
	OPTION_LINES,
	OPTION_BY,
	OPTION_IDLE,
	OPTION_LATENCY,
	OPTION_WAITS,
	OPTION_WAKERS
};

struct settings {
	struct selection *selection;
	struct page_options page;
	struct report_options report;
};

static struct error *parse_grouping(const char *name, struct report_options *report)
{
	report->view = strcasecmp(name, "module") == 0 ? VIEW_MODULES : VIEW_GROUPS;
	for (report->grouping = 0; report->grouping <= BY_ACTIVITY; report->grouping++)
		if (report->view == VIEW_MODULES ||
		    strcasecmp(name, grouping_get_name(report->grouping)) == 0)
			return nullptr;
	return error_create(
		EINVAL,
		"expected process, program, thread, module, cgroup, phase or activity, got '%s'",
		name);
}

static void choose_view(struct argp_state *state, int key, const char *argument)
{
	struct report_options *report = &((struct settings *)state->input)->report;

	if (report->view != VIEW_FUNCTIONS)
		argp_error(
			state,
			"choose one of --tree, --callers, --lines, --by, --latency, --waits and --wakers; --focus FUNC "
			"narrows any of them to a function");
	if (key == OPTION_BY) {
		command_check_option("--by", parse_grouping(argument, report));
	} else if (key == OPTION_LATENCY) {
		report->view = VIEW_LATENCY;
	} else if (key == OPTION_TREE) {
		report->view = VIEW_TREE;
	} else if (key == OPTION_WAITS || key == OPTION_WAKERS) {
		report->view = key == OPTION_WAITS ? VIEW_WAITS : VIEW_WAKERS;
	} else {
		report->view = key == OPTION_CALLERS ? VIEW_CALLERS : VIEW_LINES;
		report->function = argument;
	}
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct settings *settings = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = settings->selection;
		state->child_inputs[1] = &settings->page;
		return 0;
	case OPTION_TREE:
	case OPTION_CALLERS:
	case OPTION_LINES:
	case OPTION_BY:
	case OPTION_LATENCY:
	case OPTION_WAITS:
	case OPTION_WAKERS:
		choose_view(state, key, argument);
		return 0;
	case OPTION_IDLE:
		settings->report.keeps_idle = true;
		return 0;
	case ARGP_KEY_END:
		settings->report.keeps_idle |= settings->selection->rules.threads.count > 0;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static struct error *print_report(const struct settings *settings)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(aggregated_inputs) struct aggregated_inputs aggregated_inputs = {
		.sample_aggregator.profile = profile};
	scoped(page) struct page page = page_open(settings->page.is_json, settings->page.rows);
	scoped(wait_log) struct wait_log selected = {};
	scoped(wait_log) struct wait_log unfiltered = {};
	scoped(sink) struct sink *unfiltered_input = nullptr;
	scoped(latencies) struct latencies latencies = {.sink.accept = latencies_accept};
	struct report_options options = settings->report;
	struct summary summary;

	wait_log_init(options.selected_waits = &selected, profile, false);
	wait_log_init(options.unfiltered_log = &unfiltered, profile, true);
	if (options.view == VIEW_WAITS || options.view == VIEW_WAKERS)
		aggregated_inputs.observer = &selected.sink;
	/* The filters select the waits, but not what their wakers did meanwhile. */
	if (options.view == VIEW_WAKERS)
		unfiltered_input =
			frame_filter_create(settings->selection->frames, profile, &unfiltered.sink);
	aggregated_inputs.inputs.unfiltered = unfiltered_input;
	options.latencies = &latencies;
	if (options.view == VIEW_LATENCY)
		aggregated_inputs.observer = &latencies.sink;
	TRY(aggregated_inputs_read(&aggregated_inputs, &settings->selection->paths,
				   settings->selection));
	TRY(aggregated_inputs_finish(&aggregated_inputs, settings->selection, &summary));
	TRY(report_show(&summary, &options, &page));
	return page_write(&page);
}

static int run_report(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{.doc = "What to show (default: the hottest functions):", .group = 1},
		{"tree", OPTION_TREE, nullptr, 0, "The call tree, from the roots down"},
		{"callers", OPTION_CALLERS, "FUNC", 0, "Who calls a function"},
		{"lines", OPTION_LINES, "FUNC", 0, "A function's time for each source line"},
		{"by", OPTION_BY, "WHAT", 0,
		 "Time by process, program, thread, module, cgroup, phase or activity"},
		{"waits", OPTION_WAITS, nullptr, 0,
		 "The count and lengths of the waits at each site, and the longest waits"},
		{"wakers", OPTION_WAKERS, nullptr, 0,
		 "Who ended the waits, such as a lock's holder, and what it did meanwhile"},
		{"latency", OPTION_LATENCY, nullptr, 0,
		 "Percentiles and histograms of the calls that record --latency timed"},
		{"idle", OPTION_IDLE, nullptr, 0, "Keep the threads that never woke"},
		{0},
	};
	static const struct argp_child children[] = {
		{&selection_argp, .group = 3}, {&page_options_argp, .group = 2}, {0}};
	static const struct argp argp = {
		options, parse_option, "[TRACE|DIRECTORY...]",
		"Show where the time went in traces (default: " DEFAULT_TRACE_PATH ").\v"
		"FUNC needs no parameters, template arguments or outer scopes, and * in it stands "
		"for anything: push_back, vector::push_back, 'json_*'.",
		children};
	scoped(selection) struct selection selection = {0};
	struct settings settings = {&selection};

	command_parse(&argp, argc, argv, &settings);
	return command_finish(print_report(&settings));
}

static const struct command report_command = {"report", "Show where the time went", run_report};
REGISTER(command, report_command);
