/* The views of `unspool report`. */
#pragma once

#include "analysis/groups.h"
#include "analysis/latencies.h"
#include "analysis/wait_log.h"
#include "render/summary.h"

struct report_options {
	enum {
		VIEW_FUNCTIONS,
		VIEW_MODULES,
		VIEW_GROUPS,
		VIEW_LATENCY,
		VIEW_TREE,
		VIEW_CALLERS,
		VIEW_LINES,
		VIEW_WAITS,
		VIEW_WAKERS,
	} view;
	enum grouping grouping;
	const char *function;		   /* the argument of --callers or --lines */
	const struct latencies *latencies; /* for VIEW_LATENCY */
	bool keeps_idle;
	/* As in struct wait_view: */
	struct wait_log *selected_waits;
	struct wait_log *unfiltered_log;
};

[[nodiscard]] struct error *report_show(const struct summary *summary,
					const struct report_options *options, struct page *page);
