/* Selects stacks by the functions that they contain, for --focus and --ignore. */
#pragma once

#include "analysis/function_lookup.h"

typedef VECTOR(char *) string_list;

/* Zero-initialize, and set `functions.profile`. */
struct focus {
	struct functions functions;
	struct matches included;
	struct matches ignored;
	VECTOR(uint8_t) stack_results;
};

/*
 * Resolves the names in `included` and `ignored`. Call after the profile has all frames and
 * inlines. An unknown name in `ignored` only logs a warning.
 */
[[nodiscard]] struct error *focus_resolve(struct focus *focus, const string_list *included,
					  const string_list *ignored);
bool focus_matches_stack(struct focus *focus, stack_id stack);
void focus_deinit(struct focus *focus);

enum filter_result { FILTER_UNKNOWN, FILTER_EXCLUDE, FILTER_INCLUDE };
