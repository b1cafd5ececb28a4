/* The lines of a view's header that describe a heap profile. */
#pragma once

#include "render/summary.h"

/* Adds the sampling error and the size over time. Does nothing for other measures. */
void heap_summary_show(const struct summary *summary, struct page *page);
/* Says what the heap measures leave out. Does nothing for other measures, or in JSON. */
void heap_summary_show_limits(const struct summary *summary, struct page *page);
