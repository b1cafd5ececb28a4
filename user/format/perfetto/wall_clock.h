/*
 * Perfetto's wall-clock flame graph: the main sequence's StackSamples. It has all waits and a copy
 * of each CPU sample, and a measure for each kind.
 */
#pragma once

#include "encoding/encoder.h"
#include "format/perfetto/stack_writer.h"

struct wall_clock_measures {
	uint8_t iids[2];
	uint8_t weights[2 * MAX_VARINT_SIZE];
};

/* Sets the followers of `out`, which then refers to `storage`. */
void wall_clock_set_measures(const struct sample *sample, struct wall_clock_measures *storage,
			     Perfetto__StackSample *out);
/* `time_us` is the delta clock of the sequence `main`. */
void wall_clock_write_cpu_sample(struct table_writer *main, struct stack_writer *stacks,
				 uint64_t *time_us, const struct sample *sample);
