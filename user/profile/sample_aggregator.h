/*
 * Sums samples for the formats and views that have no timeline. Losses are counted under the stack
 * "[lost]", so totals include them. The aggregator must receive every event, and a sink that
 * contains one cannot stream.
 */
#pragma once

#include "profile/measure.h"

/* Hashed as bytes. */
struct aggregate_key {
	thread_id thread; /* 0 for losses of unknown threads */
	stack_id stack;
	activities_id activities;
	label_set_id labels;
	related_id related;
	uint16_t type; /* index in the aggregator's recording->types */
	uint8_t wait;  /* enum wait_kind */
	uint8_t phase; /* enum phase */
};

struct aggregate_row {
	struct aggregate_key key;
	uint64_t count;
	uint64_t weight;
};

enum { AGGREGATOR_BATCH_SIZE = 64 };

/* Zero-initialize, then set `profile`. */
struct sample_aggregator {
	struct profile *profile;
	VECTOR(struct aggregate_row)
	rows;			     /* in order of first appearance; complete after EVENT_END */
	struct recording *recording; /* the earliest input's, with the types of all; nullptr before
					EVENT_BEGIN */
	uint64_t end_realtime_ns;    /* of the latest input */
	uint64_t recorded_ns;	     /* time in which sampling was on, over all inputs */
	uint64_t lost[MAX_SAMPLE_TYPES]; /* sample counts, by type */
	uint64_t truncated[MAX_SAMPLE_TYPES];
	uint8_t type_map[MAX_SAMPLE_TYPES]; /* from the current input's indices to merged ones */
	struct {
		double sum;
		uint64_t count;
	} system[SYSTEM_MEASURE_COUNT];

	struct aggregate_row pending[AGGREGATOR_BATCH_SIZE];
	size_t pending_count;
	hash_index index; /* the id is a row's index + 1; freed at EVENT_FINISH */
	uint64_t input_start_ns;
	uint64_t input_start_realtime_ns;
	uint64_t input_paused_ns;
};

/* Fails if an input's event or sample types are incompatible with the earlier inputs'. */
[[nodiscard]] struct error *sample_aggregator_accept(struct sample_aggregator *sample_aggregator,
						     const struct event *event);
void sample_aggregator_deinit(struct sample_aggregator *sample_aggregator);
/*
 * Renumbers the types of a finished aggregator so that its table extends `types`, whose measures
 * then apply to it. Fails if a name has a different unit or aggregation in each.
 */
[[nodiscard]] struct error *sample_aggregator_renumber_types(
	struct sample_aggregator *sample_aggregator, const struct sample_types *types);

/* Returns the placeholder sample for `loss`. It represents loss->count samples, not 1. */
struct sample loss_to_sample(struct profile *profile, const struct loss *loss);

static inline struct aggregate_key aggregate_key_from_sample(const struct sample *sample)
{
	return (struct aggregate_key){sample->thread, sample->stack,   sample->activities,
				      sample->labels, sample->related, sample->type,
				      sample->wait,   sample->phase};
}
