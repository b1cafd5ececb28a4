/* The tables of `report --tree` and `report --callers`. */
#pragma once

#include "analysis/function_lookup.h"
#include "analysis/weights.h"
#include "render/page.h"

/* Prints the call tree from the roots to the leaves. */
void tree_show(struct functions *functions, const struct weights *weights, enum unit unit,
	       struct page *page);
/* Prints the tree of callers, starting at the outermost call of the functions in `matches`. */
void tree_show_callers(struct functions *functions, const struct weights *weights,
		       const struct matches *matches, enum unit unit, struct page *page);
