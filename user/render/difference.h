/* The output of `diff`, as a terminal table, JSON or Markdown. */
#pragma once

#include "analysis/gate.h"
#include "render/summary.h"

struct difference {
	const struct summary *before;
	const struct summary *after;
	const struct comparison *comparison;
	const struct gate *gate; /* nullptr without --fail-above */
	const char *threshold;	 /* as it was given */
};

void difference_show(const struct difference *difference, struct page *page);
/* Appends a comment for a pull request, with at most `max_rows` functions. */
void difference_append_markdown(const struct difference *difference, size_t max_rows,
				struct buffer *out);

/* Appends a sentence without markup. `difference` must have a gate. */
void difference_describe_gate_result(const struct difference *difference, struct buffer *out);
/* Appends, for example, "+40.0 ms (+12.5%)". */
void difference_append_change(const struct difference *difference, struct change change,
			      struct buffer *out);

static inline enum unit difference_get_unit(const struct difference *difference)
{
	return measure_get_unit(difference->after->sample_aggregator->recording,
				difference->after->measure);
}
