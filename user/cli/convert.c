/* unspool convert: writes traces in any supported format. */
#include "cli/convert.h"

#include "base/log.h"
#include "cli/command.h"
#include "cli/inputs.h"

error_t conversion_parse_option(int key, char *argument, struct argp_state *state)
{
	struct conversion *settings = state->input;

	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	state->child_inputs[0] = settings->selection;
	state->child_inputs[1] = &settings->destination;
	return 0;
}

static void warn_about_gaps(const struct selection *selection, const struct inputs *inputs)
{
	scoped(buffer) struct buffer gaps = {0};
	bool has_period =
		selection->from.kind != TIME_SPEC_NONE || selection->to.kind != TIME_SPEC_NONE;
	uint64_t unattributed_count = inputs->counts.unattributed_losses;

	if (has_period && coverage_describe_gaps(&inputs->coverage, &gaps))
		log_message("warning: sampling %s", buffer_get_string(&gaps));
	if (unattributed_count)
		log_message(
			"warning: left out %s lost sample%s that cannot be matched against the filters",
			units_format_count(unattributed_count).text,
			get_plural_suffix(unattributed_count));
}

struct error *convert_traces(const struct conversion *settings)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(destination) struct destination destination = {0};
	scoped(inputs) struct inputs inputs = {0};
	const struct selection *selection = settings->selection;

	TRY(destination_open(&destination, &settings->destination, selection, profile));
	TRY(inputs_read(&inputs, &selection->paths, selection, profile, &destination.sink));
	TRY(inputs_finish(&inputs));
	warn_about_gaps(selection, &inputs);
	return destination_publish(&destination);
}

static char *list_formats(int key, const char *text, void *input)
{
	struct buffer help = {0};

	if (key != ARGP_KEY_HELP_POST_DOC)
		return (char *)text;
	buffer_append_string(&help, "Formats:");
	registry_for_each(format, format)
		buffer_printf(&help, "\n  %-20s%s", (*format)->name,
			      (*format)->extensions ? (*format)->extensions[0] : "");
	return buffer_get_string(&help);
}

static int run_convert(int argc, char **argv)
{
	static const struct argp_child children[] = {
		{&selection_argp, .group = 1}, {&destination_argp}, {0}};
	static const struct argp argp = {nullptr,
					 conversion_parse_option,
					 "[TRACE|DIRECTORY...] -o FILE",
					 "Write traces (default: " DEFAULT_TRACE_PATH
					 ") in another format.",
					 children,
					 list_formats};
	scoped(selection) struct selection selection = {0};
	struct conversion settings = {&selection};

	command_parse(&argp, argc, argv, &settings);
	/* Formats that support several measures would otherwise ignore --measure. */
	selection.rules.measure_name = selection.measure_name;
	return command_finish(convert_traces(&settings));
}

static const struct command convert_command = {"convert", "Write traces in another format",
					       run_convert};
REGISTER(command, convert_command);
