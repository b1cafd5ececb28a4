/* Call trees. Only the branches that fit in the row limit are built. Direct recursion is one node.
 */
#pragma once

#include "analysis/function_lookup.h"
#include "analysis/names.h"
#include "analysis/weights.h"

struct call_tree_options {
	/* If set, the tree goes from the outermost call of these functions to their callers. */
	const struct matches *callers_of;
	size_t max_rows;
	/*
	 * Puts a dominant child in its parent's row, merges overloads and template instances, and
	 * ends each wait at its call site.
	 */
	bool folds;
};

struct call_tree_row {
	uint32_t depth;
	uint32_t first_function; /* an index into call_tree.functions */
	uint32_t function_count; /* more than 1 if children were folded into the row */
	bool has_next_sibling;
	double total;
	double self;
};

struct call_tree {
	VECTOR(struct call_tree_row) rows; /* in preorder, heaviest sibling first */
	VECTOR(function_id) functions;
	enum name_detail name_detail; /* functions whose names agree at this detail were merged */
	double heaviest_omitted;      /* the total of the heaviest branch without a row, or 0 */
};

/* Fills a zeroed `out`. */
void call_tree_build(struct functions *functions, const struct weights *weights,
		     struct call_tree_options options, struct call_tree *out);
void call_tree_deinit(struct call_tree *tree);
