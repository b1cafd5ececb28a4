/* Resolves a user-supplied name to functions. */
#pragma once

#include "analysis/functions.h"
#include "base/error.h"

struct matches {
	VECTOR(bool) of_function;
	function_id last; /* 0 if there are none */
	size_t count;
};

/*
 * Adds the functions of the profile that match `query` to `matches`. `query` may omit parameters,
 * template arguments and outer scopes, and "*" is a wildcard. Fails with ENOENT for an unknown name
 * and EINVAL for an ambiguous name; the message lists candidates.
 */
[[nodiscard]] struct error *functions_find_matches(struct functions *functions, const char *query,
						   struct matches *matches);

static inline bool matches_include(const struct matches *matches, function_id function)
{
	return function < matches->of_function.count && matches->of_function.items[function];
}

static inline void matches_release(struct matches *matches)
{
	vector_deinit(&matches->of_function);
}
