/* pprof's gzipped Profile message. */
#include "format/fragment.h"
#include "format/labels.h"
#include "format/values.h"
#include "pprof.pb-c.h"

struct pprof {
	const struct batch *batch;
	struct stream *stream;
	struct dictionary dictionary;
	struct labels labels;
	struct value_columns columns;
	struct buffer scratch;
};

static void write_header(struct pprof *pprof)
{
	const struct batch *batch = pprof->batch;
	const struct value_columns *columns = &pprof->columns;
	Pprof__ValueType types[ARRAY_SIZE(columns->items)];
	Pprof__ValueType *list[ARRAY_SIZE(columns->items)];
	Pprof__Profile profile = PPROF__PROFILE__INIT;

	for (size_t i = 0; i < columns->count; i++) {
		types[i] = (Pprof__ValueType)PPROF__VALUE_TYPE__INIT;
		types[i].type = dictionary_add_text(&pprof->dictionary, columns->items[i].name);
		types[i].unit = dictionary_add_text(&pprof->dictionary, columns->items[i].unit);
		list[i] = &types[i];
	}
	profile.default_sample_type = types[columns->default_index].type;
	profile.n_sample_type = columns->count;
	profile.sample_type = list;
	profile.time_nanos = batch->sample_aggregator.recording->start_realtime_ns;
	profile.duration_nanos = batch->sample_aggregator.recorded_ns;
	Pprof__ValueType period_type = types[columns->period_index];

	/* As in Go's heap profiles: Pyroscope identifies a profile type by this name too. */
	if (heap_find_first_type(&batch->sample_aggregator.recording->types) == 0)
		period_type.type = dictionary_add_text(&pprof->dictionary, "space");
	profile.period_type = &period_type;
	profile.period = batch->sample_aggregator.recording->period;
	fragment_write(pprof->stream, &profile.base);
}

static void encode_labels(struct labels *labels, thread_id thread, struct buffer *out)
{
	labels_add_origin(labels, thread_get_process(labels->batch->profile, thread)->cgroup);
	vector_for_each(entry, &labels->list) {
		Pprof__Label label = {MESSAGE(pprof__label), .key = entry->key, .str = entry->text,
				      .num = entry->number, .num_unit = entry->unit};

		message_append(out, FRAGMENT_WITH(Pprof__Sample, pprof__sample, label, &label));
	}
}

static void write_samples(struct pprof *pprof)
{
	uint32_t field = fragment_get_field_number(&pprof__profile__descriptor, "sample");
	int64_t values[ARRAY_SIZE(pprof->columns.items)];
	Pprof__Sample sample = {MESSAGE(pprof__sample), .n_value = pprof->columns.count,
				.value = values};

	vector_for_each(row, &pprof->batch->sample_aggregator.rows) {
		struct fragment labels = labels_encode_row(&pprof->labels, row->key, encode_labels);

		sample.n_location_id = dictionary_add_stack(&pprof->dictionary, row->key.stack,
							    &sample.location_id);
		for (size_t i = 0; i < sample.n_value; i++)
			values[i] = value_column_get(&pprof->columns.items[i], row);
		message_append(&pprof->scratch, &sample.base);
		buffer_append(&pprof->scratch, labels.data, labels.size);
		fragment_write_field(pprof->stream, field, &pprof->scratch);
	}
}

#define WRITE_ENTRY(pprof_, field, entry) \
	fragment_write((pprof_)->stream,  \
		       FRAGMENT_WITH(Pprof__Profile, pprof__profile, field, entry))

static void write_mapping(struct pprof *pprof, size_t index)
{
	const struct dictionary_mapping *entry = &pprof->dictionary.mappings.items[index];
	Pprof__Mapping mapping = {
		MESSAGE(pprof__mapping),
		.id = index + 1,
		.memory_start = entry->start,
		.memory_limit = entry->limit,
		.file_offset = entry->file_offset,
		.filename = entry->path,
		.build_id = entry->build_id,
		.has_functions = true,
		.has_filenames = entry->has_lines,
		.has_line_numbers = entry->has_lines,
		.has_inline_frames = entry->has_lines,
	};

	WRITE_ENTRY(pprof, mapping, &mapping);
}

/* pprof names a profile after its first mapping: make that the program with the most locations. */
static void write_mappings(struct pprof *pprof)
{
	const struct dictionary *dictionary = &pprof->dictionary;
	size_t count = dictionary->mappings.count;
	size_t program_index = 0;
	uint32_t max_location_count = 0;

	for (size_t i = 0; i < count; i++) {
		const struct dictionary_mapping *mapping = &dictionary->mappings.items[i];
		const char *path = dictionary_get_text(dictionary, mapping->path);

		if (*path == '/' && !strstr(basename(path), ".so") &&
		    mapping->location_count > max_location_count) {
			program_index = i;
			max_location_count = mapping->location_count;
		}
	}
	for (size_t i = 0; i < count; i++)
		write_mapping(pprof, (program_index + i) % count);
}

static void write_locations(struct pprof *pprof)
{
	uint32_t field = fragment_get_field_number(&pprof__profile__descriptor, "location");
	uint64_t id = 0;

	vector_for_each(entry, &pprof->dictionary.locations) {
		Pprof__Location location = {MESSAGE(pprof__location), .id = ++id,
					    .mapping_id = entry->mapping,
					    .address = entry->frame->address};

		message_append(&pprof->scratch, &location.base);
		for (size_t i = 0; i < entry->line_count; i++) {
			struct dictionary_line call =
				dictionary_get_inner_line(&pprof->dictionary, entry, i);
			Pprof__Line line = {MESSAGE(pprof__line), .function_id = call.function,
					    .line = call.line};

			message_append(
				&pprof->scratch,
				FRAGMENT_WITH(Pprof__Location, pprof__location, line, &line));
		}
		fragment_write_field(pprof->stream, field, &pprof->scratch);
	}
}

/* Without a system name, pprof treats the name as demangled and does not shorten it. */
static void write_functions(struct pprof *pprof)
{
	for (uint32_t id = 1; id <= intern_get_count(&pprof->dictionary.functions); id++) {
		const struct dictionary_function *entry =
			dictionary_get_function(&pprof->dictionary, id);
		Pprof__Function function = {MESSAGE(pprof__function), .id = id, .name = entry->name,
					    .filename = entry->file};

		WRITE_ENTRY(pprof, function, &function);
	}
}

static struct error *pprof_write(struct batch *batch, struct stream *stream)
{
	/* pprof merges functions by name alone. */
	scoped(function_identities) struct function_identities identities = {};
	struct pprof pprof = {
		.batch = batch,
		.stream = stream,
		.dictionary = {.profile = batch->profile, .identities = &identities},
		.columns = batch_get_value_columns(batch),
		.labels = {batch, &pprof.dictionary, DIALECT_PPROF},
	};

	identities_build(&identities, batch->profile);
	write_header(&pprof);
	write_samples(&pprof);
	write_mappings(&pprof);
	write_locations(&pprof);
	write_functions(&pprof);
	for (text_id id = 0; id <= intern_get_count(&pprof.dictionary.texts); id++)
		WRITE_ENTRY(&pprof, string_table, dictionary_get_text(&pprof.dictionary, id));

	dictionary_release(&pprof.dictionary);
	labels_release(&pprof.labels);
	buffer_release(&pprof.scratch);
	return nullptr;
}

static struct sink *pprof_create(const struct format_options *options)
{
	return batch_create_sink((struct batch_format){.write = pprof_write, .is_gzip = true},
				 options);
}

static const struct format pprof_format = {
	.name = "pprof",
	.extensions = (const char *const[]){".pb.gz", ".pprof", nullptr},
	.open_hint = "with go tool pprof",
	.is_binary = true,
	.create_sink = pprof_create,
};
REGISTER(format, pprof_format);
