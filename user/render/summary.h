/* The header of a view: the measure, host, time, and lost or truncated samples. */
#pragma once

#include "analysis/time_window.h"
#include "profile/heap_measures.h"
#include "render/page.h"

struct summary {
	const struct sample_aggregator *sample_aggregator;
	struct measure measure;
	struct coverage coverage;
	uint64_t unattributed_losses;
	const struct heap_statistics *heap; /* may be nullptr */
	uint64_t recording_start_ns;	    /* on CLOCK_REALTIME; --from and --to count from it */
};

void summary_show(const struct summary *summary, struct page *page);
/* Prints the summary as one line that starts with `label`, or as the JSON member `label`. */
void summary_show_line(const struct summary *summary, const char *label, struct page *page);

/* If over 0.5% of the period was not sampled, appends a phrase to `out` and returns true. */
bool coverage_describe_gaps(const struct coverage *coverage, struct buffer *out);
