/* The layout of a static flame graph. */
#pragma once

#include "analysis/flame_paths.h"
#include "profile/sample_aggregator.h"

struct box {
	uint64_t start; /* total weight to the left of the box */
	uint64_t weight;
	location_id location;
	uint32_t depth;
};

/* Zero-initialize, and set `paths`, `min_share` and `max_rows`. */
struct boxes {
	struct paths paths;
	double min_share; /* narrower boxes are left out */
	size_t max_rows;

	VECTOR(struct box) list; /* widest first, and so callers before their callees */
	uint64_t weight;
	uint64_t samples;
};

void boxes_lay_out(struct boxes *boxes, const struct sample_aggregator *sample_aggregator,
		   struct measure measure);
void boxes_deinit(struct boxes *boxes);
