/* A sink that adds names, inlined calls and lines to frames, by build id or file identity. */
#pragma once

#include "symbol/line_service.h"

struct symbolizer_options {
	struct debug_search search;
	bool lines;
	bool debuginfod;
};

/* Borrows the search directories, `profile` and `next`. Logs a summary at EVENT_FINISH. */
struct sink *symbolizer_create(const struct symbolizer_options *options, struct profile *profile,
			       struct sink *next);
