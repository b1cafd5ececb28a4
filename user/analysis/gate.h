/* Decides whether a comparison shows a regression, for `diff --fail-above`. */
#pragma once

#include "analysis/comparison.h"

/* Exactly one is set, unless the threshold is 0. */
struct threshold {
	double fraction; /* of the weight before */
	double weight;
};

/* A growth above the threshold. */
struct finding {
	function_id function; /* 0 for the whole recording */
	bool is_self;	      /* as opposed to the function's total */
	struct change change;
	double noise;
	bool is_regression; /* the growth also exceeds `noise` */
};

struct gate {
	VECTOR(struct finding) findings; /* regressions first, then by growth */
	size_t regression_count;
};

/* Fills a zeroed `out`, with at most one finding for each function. */
void gate_evaluate(const struct comparison *comparison, struct threshold threshold,
		   struct gate *out);

static inline void gate_release(struct gate *gate)
{
	vector_deinit(&gate->findings);
}
