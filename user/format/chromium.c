/* Chromium's CallStackProfile: the stacks of one process, as addresses in modules. */
#include <inttypes.h>

#include "base/clock.h"
#include "chromium.pb-c.h"
#include "format/batch.h"
#include "format/dictionary.h"
#include "format/fragment.h"
#include "profile/threads.h"

enum { MAX_LISTED_PROCESSES = 5 };

struct process_total {
	const struct process *process;
	uint64_t weight;
};

struct sample_key {
	stack_id stack;
	uint32_t phases;
	uint32_t activities;
};

struct module_key {
	text_id name;
	text_id build_id;
};

struct chromium {
	const struct batch *batch;
	struct stream *stream;
	uint32_t pid;
	struct dictionary dictionary;
	struct intern_table samples; /* of struct sample_key */
	VECTOR(uint64_t) totals;     /* by id in samples */
	struct intern_table modules; /* of struct module_key */
	struct fragment_cache entry_of_frame;
};

static int compare_weights_descending(const void *left, const void *right)
{
	const struct process_total *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->process->pid, b->process->pid);
}

/* Programs that shared a pid count as one process, since --pid cannot separate them. */
static struct error *select_process(struct chromium *chromium)
{
	const struct batch *batch = chromium->batch;
	const struct profile *profile = batch->profile;
	scoped(intern_table) struct intern_table pids = {0};
	scoped(vector) VECTOR(struct process_total) totals = {0};
	scoped(buffer) struct buffer list = {0};
	double total_weight = 0;

	vector_for_each(row, &batch->sample_aggregator.rows) {
		const struct process *process = thread_get_process(profile, row->key.thread);

		if (!row->key.thread || !measure_has_type(batch->measure, row->key.type))
			continue;

		uint32_t id = intern_add(&pids, &process->pid, sizeof(process->pid));
		struct process_total *total = vector_get_or_extend(&totals, id - 1);

		*total = (struct process_total){process, total->weight + row->weight};
		total_weight += row->weight;
	}
	if (!totals.count)
		return nullptr;
	vector_sort(&totals, compare_weights_descending);
	chromium->pid = totals.items[0].process->pid;
	if (totals.count == 1)
		return nullptr;
	for (size_t i = 0; i < MIN(totals.count, MAX_LISTED_PROCESSES); i++) {
		const struct process_total *total = &totals.items[i];

		buffer_printf(&list, "%s%" PRIu32 " (%s, %.0f%%)", i ? ", " : "",
			      total->process->pid,
			      profile_get_string(profile, total->process->name),
			      100.0 * total->weight / MAX(total_weight, 1));
	}
	return error_create(EINVAL,
			    "a chromium file holds one process, not %zu; the busiest are %s; "
			    "choose with `convert --pid` (`record` keeps the first)",
			    totals.count, buffer_get_string(&list));
}

static void merge_threads(struct chromium *chromium)
{
	const struct batch *batch = chromium->batch;

	vector_for_each(row, &batch->sample_aggregator.rows) {
		struct sample_key key = {
			.stack = row->key.stack,
			.phases = row->key.phase == PHASE_UNKNOWN ? 0 : 1U << row->key.phase,
			.activities =
				profile_get_activities(batch->profile, row->key.activities)->bits,
		};

		if (!measure_has_type(batch->measure, row->key.type) ||
		    (row->key.thread &&
		     thread_get_process(batch->profile, row->key.thread)->pid != chromium->pid))
			continue;

		uint32_t id = intern_add(&chromium->samples, &key, sizeof(key));

		*vector_get_or_extend(&chromium->totals, id) += row->weight;
	}
}

/* The format has no names, so a frame that is in no file gets a module named after its function. */
static struct fragment encode_entry(struct chromium *chromium, frame_id id)
{
	struct fragment_cache *cache = &chromium->entry_of_frame;
	struct dictionary *dictionary = &chromium->dictionary;

	if (fragment_cache_has(cache, id))
		return fragment_cache_get(cache, id);

	struct calls calls = frame_get_calls(dictionary->profile, id);
	const struct frame *frame = calls.frame;
	struct module_key module = {dictionary_add_string(dictionary, calls_get(&calls, 0).name)};
	Chromium__Entry entry = {MESSAGE(chromium__entry),
				 .address = frame->kind == FRAME_JIT ? 0 : frame->address};

	if (frame_is_in_file(frame)) {
		uint32_t location = dictionary_add_location(dictionary, id);
		const struct dictionary_mapping *mapping = dictionary_get_mapping(
			dictionary, &dictionary->locations.items[location - 1]);

		module.name = dictionary_add_file_name(dictionary, mapping);
		module.build_id = mapping->build_id;
		entry.address = frame_get_image_offset(dictionary->profile, frame);
	}
	entry.module_id_index = intern_add(&chromium->modules, &module, sizeof(module)) - 1;
	message_append(&cache->bytes,
		       FRAGMENT_WITH(Chromium__Sample, chromium__sample, entry, &entry));
	return fragment_cache_commit(cache, id);
}

static void write_samples(struct chromium *chromium)
{
	uint32_t field =
		fragment_get_field_number(&chromium__call_stack_profile__descriptor, "sample");
	scoped(buffer) struct buffer content = {0};
	struct sample_key previous = {0};
	int64_t remainder = 0;

	for (uint32_t id = 1; id <= intern_get_count(&chromium->samples); id++) {
		const struct sample_key *key = intern_get_key(&chromium->samples, id);
		struct stack stack = profile_get_stack(chromium->batch->profile, key->stack);
		Chromium__Sample sample = {
			MESSAGE(chromium__sample),
			.has_count = true,
			.count = batch_convert_weight(chromium->batch, chromium->totals.items[id],
						      &remainder),
			.has_process_phases = key->phases != previous.phases,
			.process_phases = key->phases,
			.has_current_activities = key->activities != previous.activities,
			.current_activities = key->activities,
		};

		for (size_t i = stack.depth; i--;) {
			struct fragment entry = encode_entry(chromium, stack.frames[i]);

			buffer_append(&content, entry.data, entry.size);
		}
		message_append(&content, &sample.base);
		fragment_write_field(chromium->stream, field, &content);
		previous = *key;
	}
}

static void write_modules(struct chromium *chromium)
{
	const struct dictionary *dictionary = &chromium->dictionary;

	for (uint32_t id = 1; id <= intern_get_count(&chromium->modules); id++) {
		const struct module_key *key = intern_get_key(&chromium->modules, id);
		Chromium__ModuleIdentifier module = {
			MESSAGE(chromium__module_identifier),
			.build_id = key->build_id ? dictionary_get_text(dictionary, key->build_id) :
						    nullptr,
			.name_md5_prefix =
				compute_md5_prefix(dictionary_get_text(dictionary, key->name)),
		};

		fragment_write(chromium->stream,
			       FRAGMENT_WITH(Chromium__CallStackProfile,
					     chromium__call_stack_profile, module_id, &module));
	}
}

static int32_t round_to_ms(uint64_t ns)
{
	return MIN((ns + NS_PER_MS / 2) / NS_PER_MS, INT32_MAX);
}

/* The period is written only if count * period is CPU time. */
static void write_times(const struct batch *batch, struct stream *stream)
{
	int32_t period = batch_measures_cpu_time(batch) ? round_to_ms(batch->shortest_period) : 0;
	Chromium__CallStackProfile profile = {
		MESSAGE(chromium__call_stack_profile),
		.has_profile_duration_ms = true,
		.profile_duration_ms = round_to_ms(batch->sample_aggregator.recorded_ns),
		.has_sampling_period_ms = period > 0,
		.sampling_period_ms = period,
	};

	fragment_write(stream, &profile.base);
}

static struct error *chromium_write(struct batch *batch, struct stream *stream)
{
	struct chromium chromium = {
		.batch = batch, .stream = stream, .dictionary.profile = batch->profile};
	/* A recording cannot be repeated, so the busiest process is written despite an error. */
	struct error *err = select_process(&chromium);

	merge_threads(&chromium);
	write_samples(&chromium);
	write_modules(&chromium);
	write_times(batch, stream);

	dictionary_release(&chromium.dictionary);
	intern_table_release(&chromium.samples);
	intern_table_release(&chromium.modules);
	free(chromium.totals.items);
	fragment_cache_deinit(&chromium.entry_of_frame);
	return err;
}

static struct sink *chromium_create(const struct format_options *options)
{
	return batch_create_sink((struct batch_format){.write = chromium_write}, options);
}

static const struct format chromium_format = {
	.name = "chromium",
	.open_hint = "with protoc --decode=metrics.CallStackProfile",
	.is_binary = true,
	.create_sink = chromium_create,
};
REGISTER(format, chromium_format);
