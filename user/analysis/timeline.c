#include "analysis/timeline.h"

#include "base/clock.h"
#include "base/hash.h"

/*
 * The bin width doubles above BAR_CHART_BINS bins. Once it is 1 << HEAT_MAP_SHIFT ms, the limit is
 * HEAT_MAP_BINS. From CELL_BUDGET cells on, it is COARSE_BINS.
 */
enum {
	BAR_CHART_BINS = 512,
	HEAT_MAP_BINS = 4096,
	HEAT_MAP_SHIFT = 6,
	COARSE_BINS = 64,
	CELL_BUDGET = 2 << 20
};

/* 73 years. Times from a trace are clamped to this, so that their sums cannot overflow. */
#define MAX_DURATION_NS (UINT64_C(1) << 61)

static void add_cell(struct timeline *timeline, struct cell cell)
{
	hash_index *index = &timeline->recent_cells;
	uint32_t hash = XXH3_64bits(&cell.key, sizeof(cell.key));

	if (cell.key.bin > timeline->newest_bin) {
		timeline->newest_bin = cell.key.bin;
		hash_table_clear(index);
	}
	hash_index_reserve(index, 1);

	struct hash_index_slot *found = hash_table_probe(
		index, hash, slot,
		slot->hash == hash && memcmp(&timeline->cells.items[slot->id - 1].key, &cell.key,
					     sizeof(cell.key)) == 0);

	if (!found->id) {
		vector_push(&timeline->cells, cell);
		hash_table_insert(index, found,
				  (struct hash_index_slot){hash, timeline->cells.count});
		return;
	}
	timeline->cells.items[found->id - 1].count += cell.count;
	timeline->cells.items[found->id - 1].weight += cell.weight;
}

/* Doubles the bin width in place. The write index never passes the read index. */
static void double_bin_width(struct timeline *timeline)
{
	size_t count = timeline->cells.count;

	timeline->shift++;
	timeline->cells.count = 0;
	timeline->newest_bin = INT32_MIN;
	hash_table_deinit(&timeline->recent_cells);
	for (size_t i = 0; i < count; i++) {
		struct cell cell = timeline->cells.items[i];

		cell.key.bin >>= 1;
		add_cell(timeline, cell);
	}
}

static bool has_too_many_bins(const struct timeline *timeline)
{
	int64_t bins = (timeline->last_ms >> timeline->shift) -
		       (timeline->first_ms >> timeline->shift) + 1;

	/* Waits spread over many bins must not cost more memory than their samples would. */
	if (timeline->cells.count >= CELL_BUDGET + 2 * timeline->samples)
		return bins > 2;
	if (timeline->cells.count >= CELL_BUDGET)
		return bins > COARSE_BINS;
	/* A heat map must not be what exhausts the budget. */
	return bins > (timeline->shift < HEAT_MAP_SHIFT || timeline->cells.count > CELL_BUDGET / 2 ?
			       BAR_CHART_BINS :
			       HEAT_MAP_BINS);
}

static int64_t convert_to_timeline_ms(const struct timeline *timeline, uint64_t since_start_ns)
{
	return timeline->input_start_ms + (int64_t)(since_start_ns / NS_PER_MS);
}

static void extend_timeline(struct timeline *timeline, uint64_t since_start_ns)
{
	timeline->last_ms =
		MAX(timeline->last_ms, convert_to_timeline_ms(timeline, since_start_ns));
	while (has_too_many_bins(timeline))
		double_bin_width(timeline);
}

static uint64_t get_input_offset(const struct timeline *timeline, uint64_t time_ns)
{
	return MIN(time_ns - MIN(time_ns, timeline->input_start_ns), MAX_DURATION_NS);
}

void timeline_begin_input(struct timeline *timeline, const struct recording *input)
{
	if (!timeline->has_origin)
		timeline->origin_realtime_ns = input->start_realtime_ns;
	timeline->has_origin = true;
	timeline->newest_bin = INT32_MIN;
	timeline->input_start_ns = input->start_ns;
	timeline->input_start_ms =
		(int64_t)(input->start_realtime_ns - timeline->origin_realtime_ns) /
		(int64_t)NS_PER_MS;
	timeline->first_ms = MIN(timeline->first_ms, timeline->input_start_ms);
	extend_timeline(timeline, 0);
}

void timeline_end_input(struct timeline *timeline, uint64_t end_ns)
{
	extend_timeline(timeline, MAX(get_input_offset(timeline, end_ns), 1) - 1);
}

void timeline_add_sample(struct timeline *timeline, const struct sample *sample, uint64_t count,
			 bool is_interval)
{
	bool has_duration = is_interval && count == 1 && sample->weight;
	uint64_t offset_ns = get_input_offset(timeline, sample->time_ns);
	uint64_t last_ns =
		has_duration ? offset_ns + MIN(sample->weight, MAX_DURATION_NS) - 1 : offset_ns;
	uint64_t remaining_weight = sample->weight;

	timeline->samples++;
	extend_timeline(timeline, last_ns);

	struct cell_key key = {sample->thread, sample->stack, sample->wait, sample->type,
			       convert_to_timeline_ms(timeline, offset_ns) >> timeline->shift};

	for (; key.bin < convert_to_timeline_ms(timeline, last_ns) >> timeline->shift; key.bin++) {
		int64_t end_ms = (key.bin + 1) * (INT64_C(1) << timeline->shift);
		uint64_t bin_weight = (end_ms - timeline->input_start_ms) * NS_PER_MS - offset_ns;

		add_cell(timeline, (struct cell){key, count, bin_weight});
		offset_ns += bin_weight;
		remaining_weight -= bin_weight;
		count = 0;
	}
	add_cell(timeline, (struct cell){key, count, remaining_weight});
}

void timeline_add_aggregated_rows(struct timeline *timeline,
				  const struct sample_aggregator *sample_aggregator, int32_t bin)
{
	timeline->last_ms = MAX(timeline->last_ms, bin);
	vector_for_each(row, &sample_aggregator->rows) {
		struct cell_key key = {row->key.thread, row->key.stack, row->key.wait,
				       row->key.type, bin};

		add_cell(timeline, (struct cell){key, row->count, row->weight});
	}
}

void timeline_release(struct timeline *timeline)
{
	free(timeline->cells.items);
	hash_table_deinit(&timeline->recent_cells);
}
