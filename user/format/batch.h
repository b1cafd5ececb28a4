/* The sink of every format that is written after all inputs have been read. */
#pragma once

#include "base/clock.h"
#include "encoding/stream.h"
#include "format/format.h"

struct batch_sample {
	uint64_t realtime_ns; /* the one clock that inputs from different boots share */
	uint64_t weight;
	thread_id thread;
	stack_id stack;
	uint32_t count; /* 1, except for a loss past MAX_EXPANDED_LOSSES */
	uint16_t cpu;	/* UINT16_MAX if unknown */
	uint8_t wait;	/* enum wait_kind */
};

struct batch_label {
	string_id key;
	string_id value;
};

struct batch {
	struct profile *profile;
	struct measure measure;
	struct sample_aggregator sample_aggregator; /* without rows if the format has a timeline */
	/* Only with a timeline: the samples and losses in `measure`, in arrival order. */
	VECTOR(struct batch_sample) samples;
	/* The labels and host name that are equal in all inputs. */
	VECTOR(struct batch_label) labels;
	string_id host_name;
	uint64_t shortest_period; /* of all inputs; 0 if none has a period */
	bool has_unequal_weights; /* within the first type, so counting them would distort shares */
};

struct batch_format {
	/* Data written before an error still reaches the output. */
	struct error *(*write)(struct batch *batch, struct stream *stream);
	bool has_timeline;
	bool is_gzip;
};

struct sink *batch_create_sink(struct batch_format format, const struct format_options *options);

/* Returns, by stack id, whether a sample uses the stack. The caller frees the array. */
bool *batch_find_used_stacks(const struct batch *batch);

static inline enum unit batch_get_unit(const struct batch *batch)
{
	return measure_get_unit(batch->sample_aggregator.recording, batch->measure);
}

/* Whether the measure is the perf event alone. */
static inline bool batch_measures_event(const struct batch *batch)
{
	return batch->measure.types ==
	       recording_get_event_measure(batch->sample_aggregator.recording).types;
}

static inline bool batch_measures_cpu_time(const struct batch *batch)
{
	return batch_measures_event(batch) && batch_get_unit(batch) == UNIT_NANOSECONDS;
}

/* Returns the weight that a count of 1 represents: a sampling period, a microsecond or 1. */
static inline uint64_t batch_get_count_unit(const struct batch *batch)
{
	if (batch_measures_cpu_time(batch))
		return batch->shortest_period ?: NS_PER_US;
	return batch_get_unit(batch) == UNIT_NANOSECONDS ? NS_PER_US : 1;
}

/*
 * Converts weight to a count. A sampling period is a coarse unit, so its rounding error is carried
 * to the next call in *remainder, which starts at 0.
 */
uint64_t batch_convert_weight(const struct batch *batch, uint64_t weight, int64_t *remainder);

/* Returns the time from the start of the earliest input to the end of the latest. */
static inline uint64_t batch_get_span_ns(const struct batch *batch)
{
	return batch->sample_aggregator.end_realtime_ns -
	       batch->sample_aggregator.recording->start_realtime_ns;
}

/* Returns the time from the start of the earliest input to `sample`. */
static inline uint64_t batch_get_time_ns(const struct batch *batch,
					 const struct batch_sample *sample)
{
	return sample->realtime_ns - batch->sample_aggregator.recording->start_realtime_ns;
}
