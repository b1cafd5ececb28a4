#include "cli/command.h"

#include <stdlib.h>

#include "base/log.h"

static error_t parse_common_option(int key, char *argument, struct argp_state *state)
{
	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = state->input;
	else if (key == 'v')
		log_set_verbose();
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

void command_parse(const struct argp *argp, int argc, char **argv, void *settings)
{
	static const struct argp_option options[] = {
		{"verbose", 'v', nullptr, 0, "Print diagnostic messages", -1},
		{0},
	};
	const struct argp_child children[] = {{.argp = argp}, {0}};
	const struct argp common = {options, parse_common_option, .children = children};

	argp_err_exit_status = EXIT_USAGE;
	if (argp_parse(&common, argc, argv, ARGP_IN_ORDER, nullptr, settings))
		exit(EXIT_USAGE);
}

void command_check_option(const char *option, struct error *err)
{
	if (!err)
		return;
	command_finish(error_wrap(err, "%s", option));
	exit(EXIT_USAGE);
}

int command_finish(struct error *err)
{
	if (!err)
		return EXIT_SUCCESS;
	log_message("%s", err->message);
	error_destroy(err);
	return EXIT_FAILURE;
}
