#include "profile/sample_aggregator.h"

#include "base/hash.h"

static struct aggregate_row *find_row(struct sample_aggregator *sample_aggregator,
				      const struct aggregate_key *key, uint32_t hash)
{
	struct hash_index_slot *found = hash_table_probe(
		&sample_aggregator->index, hash, slot,
		slot->hash == hash && memcmp(&sample_aggregator->rows.items[slot->id - 1].key, key,
					     sizeof(*key)) == 0);

	if (!found->id) {
		vector_push(&sample_aggregator->rows, (struct aggregate_row){.key = *key});
		hash_table_insert(&sample_aggregator->index, found,
				  (struct hash_index_slot){hash, sample_aggregator->rows.count});
	}
	return &sample_aggregator->rows.items[found->id - 1];
}

/* A sample misses the cache twice, on its slot and on its row. In a batch the misses overlap. */
static void flush_pending(struct sample_aggregator *sample_aggregator)
{
	size_t count = sample_aggregator->pending_count;
	uint32_t hashes[AGGREGATOR_BATCH_SIZE];

	hash_index_reserve(&sample_aggregator->index, count);
	for (size_t i = 0; i < count; i++) {
		hashes[i] = XXH3_64bits(&sample_aggregator->pending[i].key,
					sizeof(struct aggregate_key));
		__builtin_prefetch(hash_table_get_slot(&sample_aggregator->index, hashes[i]));
	}
	for (size_t i = 0; i < count; i++) {
		uint32_t id = hash_table_get_slot(&sample_aggregator->index, hashes[i])->id;

		if (id)
			__builtin_prefetch(&sample_aggregator->rows.items[id - 1]);
	}
	for (size_t i = 0; i < count; i++) {
		struct aggregate_row *row =
			find_row(sample_aggregator, &sample_aggregator->pending[i].key, hashes[i]);

		row->count += sample_aggregator->pending[i].count;
		row->weight += sample_aggregator->pending[i].weight;
	}
	sample_aggregator->pending_count = 0;
}

static void add_sample(struct sample_aggregator *sample_aggregator, const struct sample *sample,
		       uint64_t count)
{
	struct aggregate_row *row = &sample_aggregator->pending[sample_aggregator->pending_count++];

	*row = (struct aggregate_row){aggregate_key_from_sample(sample), count, sample->weight};
	row->key.type = sample_aggregator->type_map[sample->type];
	if (sample_aggregator->pending_count == AGGREGATOR_BATCH_SIZE)
		flush_pending(sample_aggregator);
}

struct sample loss_to_sample(struct profile *profile, const struct loss *loss)
{
	frame_id marker = profile_add_marker(profile, LOST_FRAME_NAME);

	return (struct sample){
		.time_ns = loss->time_ns,
		.weight = loss->weight,
		.thread = loss->thread,
		.stack = profile_add_stack(profile, &marker, 1),
		.cpu = loss->cpu,
		.wait = loss->wait,
		.type = loss->type,
	};
}

/* Appends the types that `merged` lacks, and stores the new index of each in index_map. */
[[nodiscard]] static struct error *merge_types(struct sample_types *merged,
					       const struct sample_types *added, uint8_t *index_map)
{
	for (size_t i = 0; i < added->count; i++) {
		const struct sample_type *type = &added->items[i];
		int index = sample_types_find(merged, type->name);

		if (index < 0 && merged->count == MAX_SAMPLE_TYPES)
			return error_create(E2BIG,
					    "cannot add sample type %s: the limit is %zu types",
					    type->name, MAX_SAMPLE_TYPES);
		if (index < 0)
			merged->items[index = merged->count++] = *type;
		if (!sample_type_has_unit(type, merged->items[index].unit))
			return error_create(
				EINVAL, "sample type %s is in %s in one trace and in %s in another",
				type->name, type->unit, merged->items[index].unit);
		if (type->aggregation != merged->items[index].aggregation)
			return error_create(
				EINVAL, "sample type %s is a duration in only one of the traces",
				type->name);
		index_map[i] = index;
	}
	return nullptr;
}

static void set_recording(struct sample_aggregator *sample_aggregator, struct recording recording,
			  const struct sample_types *types)
{
	struct recording *previous = sample_aggregator->recording;

	recording.types = *types;
	sample_aggregator->recording = recording_copy(&recording);
	recording_destroy(previous);
}

struct error *sample_aggregator_renumber_types(struct sample_aggregator *sample_aggregator,
					       const struct sample_types *types)
{
	struct sample_types merged = *types;
	struct sample_aggregator previous = *sample_aggregator;

	TRY(merge_types(&merged, &sample_aggregator->recording->types,
			sample_aggregator->type_map));
	vector_for_each(row, &sample_aggregator->rows)
		row->key.type = sample_aggregator->type_map[row->key.type];
	memset(sample_aggregator->lost, 0, sizeof(sample_aggregator->lost));
	memset(sample_aggregator->truncated, 0, sizeof(sample_aggregator->truncated));
	for (size_t i = 0; i < sample_aggregator->recording->types.count; i++) {
		sample_aggregator->lost[sample_aggregator->type_map[i]] = previous.lost[i];
		sample_aggregator->truncated[sample_aggregator->type_map[i]] =
			previous.truncated[i];
	}
	set_recording(sample_aggregator, *sample_aggregator->recording, &merged);
	return nullptr;
}

static struct error *begin_input(struct sample_aggregator *sample_aggregator,
				 const struct recording *input)
{
	const struct recording *earlier = sample_aggregator->recording ?: input;
	struct sample_types types = earlier->types;

	if (strcmp(earlier->event_name, input->event_name) != 0)
		return error_create(EINVAL, "a recording of %s cannot be merged with one of %s",
				    recording_get_subject(input), recording_get_subject(earlier));
	TRY(merge_types(&types, &input->types, sample_aggregator->type_map));
	set_recording(sample_aggregator,
		      input->start_realtime_ns < earlier->start_realtime_ns ? *input : *earlier,
		      &types);
	sample_aggregator->input_start_ns = input->start_ns;
	sample_aggregator->input_start_realtime_ns = input->start_realtime_ns;
	sample_aggregator->input_paused_ns = 0;
	return nullptr;
}

static void end_input(struct sample_aggregator *sample_aggregator, uint64_t end_ns)
{
	uint64_t length = end_ns - MIN(sample_aggregator->input_start_ns, end_ns);

	sample_aggregator->recorded_ns += length - MIN(sample_aggregator->input_paused_ns, length);
	sample_aggregator->end_realtime_ns =
		MAX(sample_aggregator->end_realtime_ns,
		    sample_aggregator->input_start_realtime_ns + length);
}

/* A recording declares this type before it knows whether any program has tasks. */
static void remove_unused_await_type(struct sample_aggregator *sample_aggregator)
{
	struct sample_types *types = &sample_aggregator->recording->types;

	if (sample_types_find(types, AWAIT_TYPE_NAME) != types->count - 1 ||
	    types->default_index == types->count - 1)
		return;
	vector_for_each(row, &sample_aggregator->rows)
		if (row->key.type == types->count - 1)
			return;
	types->count--;
}

struct error *sample_aggregator_accept(struct sample_aggregator *sample_aggregator,
				       const struct event *event)
{
	struct sample lost;

	switch (event->kind) {
	case EVENT_BEGIN:
		return begin_input(sample_aggregator, event->begin);
	case EVENT_SAMPLE:
		add_sample(sample_aggregator, &event->sample, 1);
		if (stack_status_is_truncated(event->sample.status))
			sample_aggregator
				->truncated[sample_aggregator->type_map[event->sample.type]]++;
		break;
	case EVENT_LOSS:
		lost = loss_to_sample(sample_aggregator->profile, &event->loss);
		add_sample(sample_aggregator, &lost, event->loss.count);
		sample_aggregator->lost[sample_aggregator->type_map[event->loss.type]] +=
			event->loss.count;
		break;
	case EVENT_SYSTEM:
		sample_aggregator->system[event->system.measure].sum += event->system.value;
		sample_aggregator->system[event->system.measure].count++;
		break;
	case EVENT_PAUSE:
		sample_aggregator->input_paused_ns += event->pause.end_ns - event->pause.start_ns;
		break;
	case EVENT_END:
		flush_pending(sample_aggregator);
		end_input(sample_aggregator, event->end_ns);
		break;
	case EVENT_FINISH:
		if (sample_aggregator->recording)
			remove_unused_await_type(sample_aggregator);
		hash_table_deinit(&sample_aggregator->index);
		break;
	default:
		break;
	}
	return nullptr;
}

void sample_aggregator_deinit(struct sample_aggregator *sample_aggregator)
{
	free(sample_aggregator->rows.items);
	hash_table_deinit(&sample_aggregator->index);
	recording_destroy(sample_aggregator->recording);
	*sample_aggregator = (struct sample_aggregator){.profile = sample_aggregator->profile};
}
