/* Compares two recordings function by function, in absolute weights. */
#pragma once

#include "analysis/change.h"
#include "analysis/functions.h"
#include "analysis/run_list.h"

struct function_change {
	function_id function;
	struct change self;
	struct change total;
};

struct comparison {
	struct functions functions;
	struct change overall;
	/* Significant changes of self weight, then of total weight, then the remaining functions.
	 */
	struct function_change *rows;
	size_t row_count;
	size_t run_counts[2]; /* before and after */
};

struct compared_runs {
	const struct sample_aggregator *samples;
	const struct run_list
		*repeats; /* the same samples by run; if it is empty, they are one run */
};

/* `before` and `after` have the same event and share one profile, which is borrowed. */
void comparison_init(struct comparison *comparison, struct compared_runs before,
		     struct compared_runs after, struct measure measure);
void comparison_release(struct comparison *comparison);
