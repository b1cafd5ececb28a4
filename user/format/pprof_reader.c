/* Reads pprof's Profile message: its sample types, samples and labels. */
#include <inttypes.h>
#include <stdckdint.h>

#include "base/clock.h"
#include "format/pprof_tables.h"

/* One value of every sample. */
struct column {
	struct sample_type type;
	uint64_t scale; /* converts a value to the unit of `type` */
	int type_index; /* in the recording; -1 if the column is not a sample type there */
	uint64_t total;
};

struct pprof_reader {
	const struct input_request *request;
	struct pprof_tables tables;
	struct recording recording;
	struct column columns[MAX_SAMPLE_TYPES];
	size_t column_count;
	struct column *event_column; /* CPU time or a perf event; nullptr if there is none */
	struct column *count_column; /* the number of samples of event_column, or nullptr */
	VECTOR(struct sample) rows;  /* without types and weights */
	VECTOR(uint64_t) values;     /* column_count for each row */
	VECTOR(frame_id) frames;
	VECTOR(struct sample_label) labels;
};

static void pprof_reader_release(struct pprof_reader *reader)
{
	pprof_tables_release(&reader->tables);
	vector_deinit(&reader->rows);
	vector_deinit(&reader->values);
	vector_deinit(&reader->frames);
	vector_deinit(&reader->labels);
}

static struct column *find_column(struct pprof_reader *reader, const char *name, const char *unit)
{
	for (size_t i = 0; i < reader->column_count; i++)
		if (strcmp(reader->columns[i].type.name, name) == 0 &&
		    (!unit || sample_type_has_unit(&reader->columns[i].type, unit)))
			return &reader->columns[i];
	return nullptr;
}

[[nodiscard]] static struct error *get_header_text(struct pprof_reader *reader, int64_t index,
						   const char **out)
{
	string_id id;
	struct error *err =
		pprof_tables_get_string(&reader->tables, index, reader->tables.content, &id);

	*out = profile_get_string(reader->tables.profile, id);
	return err;
}

static void normalize_unit(struct column *column)
{
	static const struct {
		const char *name;
		const char *base_unit;
		uint64_t scale;
	} units[] = {
		{"ns", NANOSECONDS_UNIT, 1},
		{"microseconds", NANOSECONDS_UNIT, NS_PER_US},
		{"us", NANOSECONDS_UNIT, NS_PER_US},
		{"milliseconds", NANOSECONDS_UNIT, NS_PER_MS},
		{"ms", NANOSECONDS_UNIT, NS_PER_MS},
		{"seconds", NANOSECONDS_UNIT, NS_PER_SECOND},
		{"kilobytes", BYTES_UNIT, 1 << 10},
		{"megabytes", BYTES_UNIT, 1 << 20},
		{"", COUNT_UNIT, 1},
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (sample_type_has_unit(&column->type, units[i].name)) {
			column->type.unit = units[i].base_unit;
			column->scale = units[i].scale;
		}
	}
}

[[nodiscard]] static struct error *read_columns(struct pprof_reader *reader)
{
	const Pprof__Profile *header = reader->tables.header;
	struct profile *profile = reader->tables.profile;

	if (!header->n_sample_type || header->n_sample_type > MAX_SAMPLE_TYPES)
		return error_create(EINVAL, "expected 1 to %zu sample types, got %zu",
				    MAX_SAMPLE_TYPES, header->n_sample_type);
	for (size_t i = 0; i < header->n_sample_type; i++) {
		struct column column = {.scale = 1, .type_index = -1};

		TRY(get_header_text(reader, header->sample_type[i]->type, &column.type.name));
		TRY(get_header_text(reader, header->sample_type[i]->unit, &column.type.unit));
		normalize_unit(&column);
		while (!*column.type.name || find_column(reader, column.type.name, nullptr)) {
			scoped(memory) char *name = alloc_printf(
				"%s_%zu", *column.type.name ? column.type.name : "value", i + 1);

			column.type.name =
				profile_get_string(profile, profile_add_string(profile, name));
		}
		reader->columns[reader->column_count++] = column;
	}
	return nullptr;
}

/* Recognizes the columns of a CPU profile, and those that unspool writes for another perf event. */
[[nodiscard]] static struct error *find_event_columns(struct pprof_reader *reader)
{
	const Pprof__Profile *header = reader->tables.header;
	struct column *count = find_column(reader, "samples", COUNT_UNIT);
	struct column *event = find_column(reader, CPU_TYPE_NAME, NANOSECONDS_UNIT);
	const char *period_name = "";

	if (header->period_type)
		TRY(get_header_text(reader, header->period_type->type, &period_name));
	if (event)
		reader->recording.event_name = "cpu-clock";
	else if (count && (event = find_column(reader, period_name, COUNT_UNIT)) && event != count)
		reader->recording.event_name = period_name;
	else
		return nullptr;
	reader->event_column = event;
	reader->count_column = count;
	if (strcmp(period_name, event->type.name) != 0 || header->period <= 0 ||
	    ckd_mul(&reader->recording.period, header->period, event->scale))
		reader->recording.period = 0;
	return nullptr;
}

static void add_type(struct pprof_reader *reader, struct column *column)
{
	struct sample_types *types = &reader->recording.types;

	column->type_index = types->count;
	types->items[types->count++] = column->type;
}

[[nodiscard]] static struct error *select_types(struct pprof_reader *reader)
{
	bool has_cpu_time = find_column(reader, CPU_TYPE_NAME, NANOSECONDS_UNIT);
	struct column *off_cpu = find_column(reader, OFF_CPU_TYPE_NAME, NANOSECONDS_UNIT);
	struct column *wall = find_column(reader, WALL_TYPE_NAME, NANOSECONDS_UNIT);
	const char *default_name;

	/* Views derive the wall time that unspool exports beside its two parts. */
	if (!has_cpu_time || !off_cpu || !wall ||
	    wall->total != reader->event_column->total + off_cpu->total)
		wall = nullptr;
	if (reader->event_column)
		add_type(reader, reader->event_column);
	if (reader->event_column && off_cpu) {
		off_cpu->type.aggregation = AGGREGATION_DURATION;
		add_type(reader, off_cpu);
	}
	for (struct column *column = reader->columns;
	     column < reader->columns + reader->column_count; column++)
		if (column->type_index < 0 && column != reader->count_column && column != wall)
			add_type(reader, column);
	TRY(get_header_text(reader, reader->tables.header->default_sample_type, &default_name));

	const struct column *shown = find_column(reader, default_name, nullptr) ?:
					     &reader->columns[reader->column_count - 1];

	reader->recording.types.default_index = MAX(shown->type_index, 0);
	return nullptr;
}

/* What the labels of one sample say about it. */
struct sample_origin {
	struct process process;
	struct thread thread;
	struct sample sample;
};

static bool parse_enum_label(const char *key, const char *text, struct sample *sample)
{
	for (enum phase phase = PHASE_STARTUP; phase < PHASE_COUNT; phase++)
		if (strcmp(key, "phase") == 0 && strcmp(text, phase_get_name(phase)) == 0)
			return (sample->phase = phase);
	for (enum wait_kind wait = WAIT_RUNNABLE; wait < WAIT_KIND_COUNT; wait++)
		if (strcmp(key, "wait") == 0 && strcmp(text, wait_kind_get_name(wait)) == 0)
			return (sample->wait = wait);
	return false;
}

/* Returns 0 if `list` has too many names. */
static activities_id add_activities(struct profile *profile, const char *list)
{
	struct activities activities = {};

	for (size_t bit = 0; *(list += strspn(list, ",")); bit++, list += strcspn(list, ",")) {
		if (bit == MAX_ACTIVITIES)
			return 0;
		activities.bits |= UINT32_C(1) << bit;
		activities.names[bit] = profile_add_bytes(profile, list, strcspn(list, ","));
	}
	return activities.bits ? profile_add_activities(profile, &activities) : 0;
}

/* Returns false unless `label` is one that unspool's own fields hold. */
static bool apply_builtin_label(struct profile *profile, struct sample_label label,
				struct sample_origin *origin)
{
	const char *key = profile_get_string(profile, label.key);
	const char *text = profile_get_string(profile, label.text);
	bool is_id = !label.text && label.number > 0 && label.number <= INT32_MAX;

	if (is_id && strcmp(key, "pid") == 0)
		origin->process.pid = label.number;
	else if (is_id && strcmp(key, "tid") == 0)
		origin->thread.tid = label.number;
	else if (label.text && strcmp(key, "process") == 0)
		origin->process.name = label.text;
	else if (label.text && strcmp(key, "thread") == 0)
		origin->thread.name = label.text;
	else if (label.text && strcmp(key, "cgroup") == 0)
		origin->process.cgroup = label.text;
	else if (strcmp(key, "activity") == 0)
		return (origin->sample.activities = add_activities(profile, text));
	else
		return parse_enum_label(key, text, &origin->sample);
	return true;
}

[[nodiscard]] static struct error *read_labels(struct pprof_reader *reader,
					       const Pprof__WideSample *stored, struct reader bytes,
					       struct sample *out)
{
	struct pprof_tables *tables = &reader->tables;
	struct sample_origin origin = {};

	reader->labels.count = 0;
	for (size_t i = 0; i < stored->n_label; i++) {
		const Pprof__Label *entry = stored->label[i];
		struct sample_label label = {.number = entry->str ? 0 : entry->num};

		TRY(pprof_tables_get_string(tables, entry->key, bytes, &label.key));
		TRY(pprof_tables_get_string(tables, entry->str, bytes, &label.text));
		TRY(pprof_tables_get_string(tables, entry->num_unit, bytes, &label.unit));
		if (label.key && !apply_builtin_label(tables->profile, label, &origin))
			vector_push(&reader->labels, label);
	}
	*out = origin.sample;
	out->thread = import_add_thread(tables->profile, origin.process, origin.thread);
	out->labels =
		profile_add_label_set(tables->profile, reader->labels.items, reader->labels.count);
	return nullptr;
}

[[nodiscard]] static struct error *read_values(struct pprof_reader *reader,
					       const Pprof__WideSample *stored, uint64_t offset)
{
	if (stored->n_value != reader->column_count)
		return error_create_corrupt(offset, "expected %zu values in a sample, got %zu",
					    reader->column_count, stored->n_value);
	for (size_t i = 0; i < stored->n_value; i++) {
		struct column *column = &reader->columns[i];
		uint64_t value;

		if (stored->value[i] < 0)
			return error_create(
				EINVAL,
				"the sample at byte %" PRIu64 " has the negative value %" PRId64
				", as in a difference of profiles; give both originals to "
				"'unspool diff'",
				offset, stored->value[i]);
		if (ckd_mul(&value, stored->value[i], column->scale) ||
		    ckd_add(&column->total, column->total, value) || column->total > INT64_MAX / 2)
			return error_create_corrupt(offset, "the total of %s is past 2^62",
						    column->type.name);
		vector_push(&reader->values, value);
	}
	return nullptr;
}

[[nodiscard]] static struct error *add_row(struct pprof_reader *reader,
					   const Pprof__WideSample *stored, struct reader bytes)
{
	struct profile *profile = reader->tables.profile;
	uint64_t offset = pprof_tables_get_offset(&reader->tables, bytes);
	size_t depth = stored->n_location_id;
	struct sample sample;

	if (depth > MAX_IMPORT_DEPTH)
		return error_create_corrupt(offset, "expected at most %zu frames, got %zu",
					    MAX_IMPORT_DEPTH, depth);

	frame_id *frames = vector_reserve(&reader->frames, depth + 1);

	for (size_t i = 0; i < depth; i++)
		TRY(pprof_tables_get_frame(&reader->tables, stored->location_id[i], bytes,
					   &frames[depth - 1 - i]));
	if (!depth)
		frames[depth++] = profile_add_marker(profile, UNKNOWN_NAME);
	TRY(read_values(reader, stored, offset));
	TRY(read_labels(reader, stored, bytes, &sample));
	sample.stack = profile_add_stack(profile, frames, depth);
	sample.time_ns = reader->recording.start_ns;
	vector_push(&reader->rows, sample);
	return nullptr;
}

[[nodiscard]] static struct error *read_rows(struct pprof_reader *reader)
{
	vector_for_each(bytes, &reader->tables.samples) {
		ProtobufCMessage *message;

		TRY(pprof_tables_unpack(&reader->tables, &pprof__wide_sample__descriptor, *bytes,
					&message));

		struct error *err = add_row(reader, (const Pprof__WideSample *)message, *bytes);

		protobuf_c_message_free_unpacked(message, nullptr);
		TRY(err);
	}
	return nullptr;
}

[[nodiscard]] static struct error *send_row(const struct pprof_reader *reader, struct sample row,
					    const uint64_t *values)
{
	for (size_t i = 0; i < reader->column_count; i++) {
		const struct column *column = &reader->columns[i];
		uint64_t count = column == reader->event_column && reader->count_column ?
					 values[reader->count_column - reader->columns] :
					 0;
		struct sample sample = row;

		if (column->type_index < 0 || !(values[i] || count))
			continue;
		sample.type = column->type_index;
		sample.weight = values[i];
		sample.wait = column->type.aggregation == AGGREGATION_DURATION ?
				      (row.wait ?: WAIT_OTHER) :
				      WAIT_NONE;
		TRY(import_send_samples(reader->request, sample, count ?: 1));
	}
	return nullptr;
}

static uint64_t clamp_time(int64_t time_ns)
{
	return time_ns > 0 && time_ns <= INT64_MAX / 2 ? time_ns : 0;
}

static struct error *read_pprof(const struct input_request *request)
{
	scoped(pprof_reader) struct pprof_reader reader = {.request = request,
							   .tables.profile = request->profile};
	struct recording *recording = &reader.recording;

	TRY(input_stream_peek_all(request->stream, MAX_IMPORT_SIZE, &reader.tables.content));
	TRY(pprof_tables_decode(&reader.tables));
	*recording = import_make_recording(reader.tables.content,
					   clamp_time(reader.tables.header->time_nanos));
	TRY(read_columns(&reader));
	TRY(find_event_columns(&reader));
	if (!request->stops_after_header)
		TRY(read_rows(&reader));
	if (reader.count_column && reader.count_column->total > MAX_EXPANDED_SAMPLES) {
		import_warn_about_sample_limit(request);
		reader.count_column = nullptr;
	}
	TRY(select_types(&reader));
	TRY(sink_send(request->sink, &(struct event){.kind = EVENT_BEGIN, .begin = recording}));
	for (size_t i = 0; i < reader.rows.count; i++)
		TRY(send_row(&reader, reader.rows.items[i],
			     reader.values.items + i * reader.column_count));

	uint64_t end_ns = recording->start_ns + clamp_time(reader.tables.header->duration_nanos);

	return sink_send(request->sink, &(struct event){.kind = EVENT_END, .end_ns = end_ns});
}

static const struct input_format pprof_input = {
	.name = "pprof",
	.matches = pprof_tables_match,
	.read = read_pprof,
};
REGISTER(input_format, pprof_input);
