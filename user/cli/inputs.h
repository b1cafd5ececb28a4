/* Reads a command's input traces through its time range and filters. */
#pragma once

#include "cli/selection.h"
#include "render/summary.h"

/* Zero-initialize. Must not be moved after inputs_read(). */
struct inputs {
	struct sink *unfiltered; /* if set by the caller, gets all events in the time range */
	struct sink tee;
	struct sink *window;	       /* the first stage */
	struct sink *slow_call_filter; /* nullptr without --slower-than */
	struct sink *filter;
	struct sink *frame_filter; /* follows `filter`, which therefore matches all frames */
	struct coverage coverage;
	uint64_t recording_start_ns; /* as in struct summary */
	struct filter_counts counts;
};

/*
 * Reads the files and directories in `paths`, earliest trace first, or the default trace if `paths`
 * is empty. Some events may reach `sink` only in inputs_finish(). All arguments are borrowed.
 */
[[nodiscard]] struct error *inputs_read(struct inputs *inputs, const path_list *paths,
					const struct selection *selection, struct profile *profile,
					struct sink *sink);
/* Sends EVENT_FINISH. */
[[nodiscard]] struct error *inputs_finish(struct inputs *inputs);
void inputs_release(struct inputs *inputs);

/* Inputs whose samples are aggregated. Zero-initialize, then set the aggregator's profile. */
struct aggregated_inputs {
	struct sink sink;
	struct sample_aggregator sample_aggregator;
	struct sink *observer; /* if set by the caller, gets the same events as the aggregator */
	struct inputs inputs;
	struct sink *heap_measures; /* precedes `sink` */
	struct heap_statistics heap;
};

[[nodiscard]] struct error *aggregated_inputs_read(struct aggregated_inputs *aggregated_inputs,
						   const path_list *paths,
						   const struct selection *selection);
/* `out` borrows the aggregator. */
[[nodiscard]] struct error *aggregated_inputs_finish(struct aggregated_inputs *aggregated_inputs,
						     const struct selection *selection,
						     struct summary *out);
void aggregated_inputs_release(struct aggregated_inputs *aggregated_inputs);
