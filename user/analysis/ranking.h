/* Each function's self and total weight, and its main caller. Recursion counts once. */
#pragma once

#include "analysis/functions.h"
#include "analysis/sums.h"
#include "analysis/weights.h"

struct cost {
	double self;
	double total;
	function_id main_caller; /* the caller with the largest part of `self` */
	double under_main_caller;
	uint64_t last_visit;
};

/* Zero-initialize, and set `functions`, which is borrowed. */
struct ranking {
	struct functions *functions;
	VECTOR(struct cost) costs; /* by function */
	double total;
	struct sums sites; /* self weight by function and caller */
	uint64_t visits;
};

void ranking_release(struct ranking *ranking);
void ranking_add(struct ranking *ranking, const struct weights *weights);
/* Multiplies every weight by `factor`. */
void ranking_decay(struct ranking *ranking, double factor);
/* Keeps only the `max_count` hottest functions and their main callers. Function ids change. */
void ranking_prune(struct ranking *ranking, size_t max_count);

/* Returns the number of functions with nonzero self weight, which sort first. */
size_t ranking_count_self(const struct ranking *ranking);
/* Returns the functions with a nonzero total, by descending weight. The caller frees the array. */
function_id *ranking_sort(const struct ranking *ranking, size_t *count);
