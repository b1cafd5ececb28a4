/* The table of `report --lines`: a function's weight by source line. */
#pragma once

#include "analysis/function_lookup.h"
#include "analysis/weights.h"
#include "render/page.h"

/* Fails if the trace has no source lines for the function. */
[[nodiscard]] struct error *lines_show(struct functions *functions, const struct weights *weights,
				       const struct matches *matches, enum unit unit,
				       struct page *page);
