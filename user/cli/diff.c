/* unspool diff: what changed between two recordings. */
#include <fnmatch.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/page_options.h"
#include "render/difference.h"
#include "render/flame/flame.h"

enum { OPTION_REPEATS = 256, OPTION_FAIL_ABOVE, OPTION_MARKDOWN };

constexpr int EXIT_REGRESSION = 3;
constexpr size_t DEFAULT_MARKDOWN_ROWS = 15;

struct settings {
	struct selection *selection;
	struct page_options page;
	const char *output;
	const char *threshold;
	bool has_repeats;
	bool is_markdown;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct settings *settings = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = settings->selection;
		state->child_inputs[1] = &settings->page;
		return 0;
	case 'o':
		if (strcmp(argument, "-") != 0 &&
		    fnmatch("*.htm?(l)", argument, FNM_CASEFOLD | FNM_EXTMATCH))
			argp_error(
				state,
				"-o writes a flame graph: expected a name ending in .html, got '%s'",
				argument);
		settings->output = argument;
		return 0;
	case OPTION_REPEATS:
		settings->has_repeats = true;
		return 0;
	case OPTION_FAIL_ABOVE:
		settings->threshold = argument;
		return 0;
	case OPTION_MARKDOWN:
		settings->is_markdown = true;
		return 0;
	case ARGP_KEY_END:
		if (settings->is_markdown && (settings->output || settings->page.is_json))
			argp_error(state, "--markdown cannot be combined with -o or --json");
		if (settings->output && settings->has_repeats)
			argp_error(state,
				   "-o compares sums, so it cannot be combined with --repeats");
		if (settings->selection->paths.count != 2)
			argp_error(state,
				   "expected 2 traces or directories (BEFORE AFTER), got %zu",
				   settings->selection->paths.count);
		if (settings->output && settings->page.is_json)
			argp_error(state,
				   "--json prints to stdout, so it cannot be combined with -o");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static struct error *write_flame_graph(const struct settings *settings,
				       const struct summary *before, const struct summary *after)
{
	scoped(output) struct output *output = nullptr;

	TRY(output_create(settings->output, &output));
	TRY(flame_write_difference(before->sample_aggregator, after->sample_aggregator,
				   after->measure, settings->selection->paths.items, output));
	return output_publish(output);
}

/* Selects one measure for both sides. `before_samples` is the aggregator of `before`. */
[[nodiscard]] static struct error *unify_measures(struct sample_aggregator *before_samples,
						  struct summary *before, struct summary *after)
{
	const struct recording *old = before_samples->recording,
			       *new = after->sample_aggregator->recording;
	const char *old_name = measure_get_name(old, before->measure);
	const char *new_name = measure_get_name(new, after->measure);

	if (strcmp(old->event_name, new->event_name) != 0)
		return error_create(EINVAL, "a recording of %s cannot be compared with one of %s",
				    recording_get_subject(old), recording_get_subject(new));
	/* The defaults differ, as when only one side has waits. Both have the perf event. */
	if (strcmp(old_name, new_name) != 0)
		after->measure = recording_get_event_measure(new);
	if (!after->measure.types)
		return error_create(EINVAL, "%s cannot be compared with %s; use --measure",
				    old_name, new_name);
	before->measure = after->measure;
	return sample_aggregator_renumber_types(before_samples, &new->types);
}

/* Parses "10%", or an amount in `unit`. A bare number could mean either, unless it is a count. */
[[nodiscard]] static struct error *parse_threshold(const char *text, enum unit unit,
						   struct threshold *out)
{
	char *suffix;
	double percent = strtod(text, &suffix);
	uint64_t weight = 0;

	if (suffix != text && strcmp(suffix + strspn(suffix, " "), "%") == 0 && percent >= 0) {
		out->fraction = percent / 100;
		return nullptr;
	}
	if (unit != UNIT_COUNT && !*suffix && percent != 0)
		return error_create(EINVAL, "'%s' needs a unit, as in %s%% or %s%s", text, text,
				    text, unit == UNIT_BYTES ? "MiB" : "ms");
	TRY(unit == UNIT_NANOSECONDS ? units_parse_duration(text, &weight) :
	    unit == UNIT_BYTES	     ? units_parse_size(text, &weight) :
				       units_parse_integer(text, 0, UINT64_MAX, &weight));
	out->weight = (double)weight;
	return nullptr;
}

static struct error *write_difference(const struct settings *settings,
				      const struct difference *difference)
{
	scoped(page) struct page page = page_open(settings->page.is_json, settings->page.rows);

	if (settings->output)
		return write_flame_graph(settings, difference->before, difference->after);
	if (settings->is_markdown)
		difference_append_markdown(difference, page.rows ?: DEFAULT_MARKDOWN_ROWS,
					   &page.screen.text);
	else
		difference_show(difference, &page);
	return page_write(&page);
}

static void warn_about_runs(const struct settings *settings,
			    const struct run_list repeats[static 2])
{
	size_t before_count = repeats[0].recording_count;
	size_t after_count = repeats[1].recording_count;

	if (!settings->has_repeats && before_count != after_count)
		log_message(
			"warning: comparing the sum of %zu recordings with that of %zu; if each "
			"is a run of the same job, give --repeats",
			before_count, after_count);
	else if (settings->threshold &&
		 repeats[0].runs.count + repeats[1].runs.count < 2 + MIN_DEGREES_OF_FREEDOM)
		log_message("warning: with fewer than 4 runs under --repeats, noise covers only "
			    "sampling, and a busy machine can fail the gate");
}

/* `repeats` has the runs of each side. Sets `has_regression`. */
static struct error *compare_summaries(const struct settings *settings,
				       const struct summary *before, const struct summary *after,
				       const struct run_list repeats[static 2],
				       bool *has_regression)
{
	scoped(comparison) struct comparison comparison = {};
	scoped(gate) struct gate gate = {};
	struct difference difference = {before, after, &comparison,
					.threshold = settings->threshold};
	struct threshold threshold = {};

	comparison_init(&comparison, (struct compared_runs){before->sample_aggregator, &repeats[0]},
			(struct compared_runs){after->sample_aggregator, &repeats[1]},
			after->measure);
	if (settings->threshold) {
		command_check_option("--fail-above",
				     parse_threshold(settings->threshold,
						     difference_get_unit(&difference), &threshold));
		if (!(comparison.overall.before > 0 && comparison.overall.after > 0))
			return error_create(
				ENODATA,
				"--fail-above: expected samples on both sides, but %s has none",
				settings->selection->paths.items[comparison.overall.before > 0]);
		gate_evaluate(&comparison, threshold, &gate);
		difference.gate = &gate;
	}
	*has_regression = gate.regression_count;
	warn_about_runs(settings, repeats);
	return write_difference(settings, &difference);
}

static struct error *compare_traces(const struct settings *settings, bool *has_regression)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(run_list) struct run_list old_runs = run_list_make(profile, settings->has_repeats);
	scoped(run_list) struct run_list new_runs = run_list_make(profile, settings->has_repeats);
	scoped(aggregated_inputs) struct aggregated_inputs old = {.sample_aggregator.profile =
									  profile};
	scoped(aggregated_inputs) struct aggregated_inputs new = {.sample_aggregator.profile =
									  profile};
	const struct selection *selection = settings->selection;
	struct summary before;
	struct summary after;

	old.observer = &old_runs.sink;
	new.observer = &new_runs.sink;
	/* Both are read first, so that --focus can match a function that is in only one. */
	TRY(aggregated_inputs_read(&old, &(path_list){selection->paths.items, 1}, selection));
	TRY(aggregated_inputs_read(&new, &(path_list){selection->paths.items + 1, 1}, selection));
	TRY(aggregated_inputs_finish(&old, selection, &before));
	TRY(aggregated_inputs_finish(&new, selection, &after));
	TRY(unify_measures(&old.sample_aggregator, &before, &after));
	return compare_summaries(settings, &before, &after, (struct run_list[]){old_runs, new_runs},
				 has_regression);
}

static int run_diff(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{"output", 'o', "FILE.html", 0,
		 "Write an interactive page: a table and a flame graph"},
		{"repeats", OPTION_REPEATS, nullptr, 0,
		 "Each recording of a side is a run of the same job: compare means"},
		{"fail-above", OPTION_FAIL_ABOVE, "LIMIT", 0,
		 "Exit with status 3 if the total or a function grew by more than LIMIT (10%, 50ms) and more than noise"},
		{"markdown", OPTION_MARKDOWN, nullptr, 0, "Print Markdown, for a pull request"},
		{0},
	};
	static const struct argp_child children[] = {
		{&selection_argp, .group = 2}, {&page_options_argp, .group = 1}, {0}};
	static const struct argp argp = {
		options, parse_option, "BEFORE AFTER",
		"Show which functions took more or less time. Each side is a trace or a directory.\v"
		"Examples:\n  unspool diff old.pftrace new.pftrace -o change.html\n"
		"  unspool diff --repeats --fail-above 10% base-runs/ branch-runs/",
		children};
	scoped(selection) struct selection selection = {0};
	struct settings settings = {&selection};
	bool has_regression = false;

	command_parse(&argp, argc, argv, &settings);
	return command_finish(compare_traces(&settings, &has_regression)) ?:
		       has_regression					  ? EXIT_REGRESSION :
									    EXIT_SUCCESS;
}

static const struct command diff_command = {"diff", "Compare two recordings", run_diff};
REGISTER(command, diff_command);
