/* The arguments that select traces and samples for `report`, `diff` and `convert`. */
#pragma once

#include <argp.h>

#include "analysis/filter.h"
#include "analysis/frame_filter.h"
#include "analysis/time_spec.h"
#include "format/input.h"

typedef VECTOR(const char *) path_list;

struct selection {
	path_list paths;
	struct filter_rules rules; /* with every kind of sample; see measure_name */
	struct time_spec from;
	struct time_spec to;
	uint64_t slower_than_ns;  /* 0 unless given */
	const char *measure_name; /* nullptr selects the default */
	struct input_options input;
	path_list debug_directories; /* the storage of input.debug_search */
	enum frame_set frames;
};

/* A child parser. Its input is a zeroed struct selection. */
extern const struct argp selection_argp;

void selection_release(struct selection *selection);
