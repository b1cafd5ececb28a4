/* The weight of each source line of some functions. Recursion counts once. */
#pragma once

#include "analysis/function_lookup.h"
#include "analysis/weights.h"

struct line_cost {
	const char *file; /* borrowed from the profile */
	uint32_t number;  /* 0 if unknown */
	double self;
	double total;
	function_id main_callee;
	double in_main_callee;
	stack_id last_stack; /* the last stack added to `total` */
};

struct line_costs {
	VECTOR(struct line_cost) lines;
	bool has_numbers; /* of any line, omitted or not */
	size_t omitted_count;
	double omitted_total;
};

/* Fills a zeroed `out` with the lines of the functions in `matches`. */
void line_costs_compute(struct functions *functions, const struct weights *weights,
			const struct matches *matches, struct line_costs *out);
/* Keeps the `max_lines` lines with the largest total, sorted by file and line number. */
void line_costs_keep_heaviest(struct line_costs *costs, size_t max_lines);

static inline void line_costs_release(struct line_costs *costs)
{
	vector_deinit(&costs->lines);
}
