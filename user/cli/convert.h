/* The work of `convert`, which `view` shares. */
#pragma once

#include "cli/destination.h"

struct conversion {
	struct selection *selection;
	struct destination_options destination;
};

/* An argp parser that passes `selection` to its first child, and `destination` to its second. */
error_t conversion_parse_option(int key, char *argument, struct argp_state *state);
[[nodiscard]] struct error *convert_traces(const struct conversion *settings);
