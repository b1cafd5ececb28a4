#include "cli/page_options.h"

#include "base/units.h"
#include "cli/command.h"

enum { OPTION_JSON = 512 };

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct page_options *page = state->input;
	uint64_t rows = 0;

	switch (key) {
	case 'n':
		command_check_option("--rows", units_parse_integer(argument, 0, UINT32_MAX, &rows));
		page->rows = rows ?: SIZE_MAX;
		return 0;
	case OPTION_JSON:
		page->is_json = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option options[] = {
	{.doc = "How to print:"},
	{"rows", 'n', "N", 0, "This many rows; 0 is all (default: one screen)"},
	{"json", OPTION_JSON, nullptr, 0, "Print JSON, with full names"},
	{0},
};

const struct argp page_options_argp = {options, parse_option};
