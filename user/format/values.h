/* The values that pprof and OpenTelemetry store for an aggregate_row. */
#pragma once

#include "format/batch.h"

struct value_column {
	const char *name;
	const char *unit;
	struct measure measure;
	bool is_sample_count; /* else the sum of weights */
};

/* "samples" if there is a perf event, then each sample type, then "wall" if that is the measure. */
struct value_columns {
	struct value_column items[MAX_MEASURES + 1];
	size_t count;
	size_t default_index; /* of the batch's measure */
	size_t period_index;  /* of the first sample type, which the recording's period describes */
};

struct value_columns batch_get_value_columns(const struct batch *batch);

static inline uint64_t value_column_get(const struct value_column *column,
					const struct aggregate_row *row)
{
	if (!measure_has_type(column->measure, row->key.type))
		return 0;
	return column->is_sample_count ? row->count : row->weight;
}
