#include "format/trace_reader.h"

#include "base/log.h"
#include "base/units.h"
#include "format/perfetto/block_reader.h"
#include "format/perfetto/event_reader.h"
#include "format/perfetto/file_type.h"

enum {
	MAX_SEQUENCES = 4096,
	/* The tables may grow by BASE_MEMORY plus MEMORY_PER_BYTE for each byte of the file. */
	BASE_MEMORY = 1 << 30,
	MEMORY_PER_BYTE = 64,
};

struct trace_reader {
	struct block_reader blocks;
	struct decoder entry_decoder;
	struct event_reader events;

	struct intern_table sequence_ids;
	VECTOR(struct sequence *) sequences;
	uint32_t main_id;

	bool has_full_command_lines; /* of the current recording */
	bool has_recording;
	bool stops_after_header;
	bool is_end_missing;
	size_t initial_memory;
	uint64_t last_checked_offset;
};

static void clear_sequence(struct sequence *sequence)
{
	table_reader_clear(&sequence->tables);
	free(sequence->annotations.items);
	*sequence = (struct sequence){0};
}

static void clear_sequences(struct trace_reader *reader)
{
	vector_for_each(sequence, &reader->sequences) {
		clear_sequence(*sequence);
		free(*sequence);
	}
	vector_deinit(&reader->sequences);
	intern_table_release(&reader->sequence_ids);
	reader->events.main = nullptr;
}

/* Returns the sequence with `id`, creating it if needed, or nullptr past MAX_SEQUENCES. */
static struct sequence *find_sequence(struct trace_reader *reader, uint32_t id)
{
	if (reader->events.main && id == reader->main_id)
		return reader->events.main;

	size_t number = intern_add(&reader->sequence_ids, &id, sizeof(id));

	if (number > MAX_SEQUENCES)
		return nullptr;
	if (number > reader->sequences.count)
		vector_push(&reader->sequences, NEW(struct sequence));
	return reader->sequences.items[number - 1];
}

static struct error *end_recording(struct trace_reader *reader, uint64_t end_ns)
{
	clear_sequences(reader);
	return sink_send(reader->events.sink, &(struct event){.kind = EVENT_END, .end_ns = end_ns});
}

static struct error *end_open_recording(struct trace_reader *reader)
{
	reader->is_end_missing |= reader->events.main != nullptr;
	return reader->events.main ? end_recording(reader, reader->events.latest_ns) : nullptr;
}

static const char *intern_bytes(struct intern_table *strings, ProtobufCBinaryData bytes)
{
	return intern_get_key(strings, intern_add(strings, bytes.data, bytes.len));
}

/* Adds the types of stored to recording. Returns nullptr, or what is invalid. */
static const char *read_sample_types(const Unspool__Recording *stored, struct intern_table *strings,
				     struct recording *recording)
{
	struct sample_types *types = &recording->types;

	if (!stored->n_sample_types) {
		*types = sample_types_make_for_event(recording->event_name, stored->weight_is_time,
						     stored->has_waits);
		return nullptr;
	}
	if (stored->n_sample_types > MAX_SAMPLE_TYPES)
		return "a recording is past the limit of 32 sample types";
	if (stored->default_type >= stored->n_sample_types)
		return "default_type is not an index in sample_types";
	for (size_t i = 0; i < stored->n_sample_types; i++) {
		const Unspool__SampleType *entry = stored->sample_types[i];
		struct sample_type type = {intern_bytes(strings, entry->name),
					   intern_bytes(strings, entry->unit), entry->aggregation};

		if (!*type.name || sample_types_find(types, type.name) >= 0)
			return "the name of a sample type is empty or repeated";
		if (entry->aggregation >= AGGREGATION_COUNT)
			return "a sample type has an unknown aggregation";
		if (type.aggregation == AGGREGATION_DURATION &&
		    !sample_type_has_unit(&type, NANOSECONDS_UNIT))
			return "a sample type is a duration, but its unit is not nanoseconds";
		types->items[types->count++] = type;
	}
	types->default_index = stored->default_type;
	return nullptr;
}

static struct error *begin_recording(struct trace_reader *reader, const Unspool__Recording *stored)
{
	scoped(intern_table) struct intern_table strings = {0};
	scoped(vector) VECTOR(struct label) labels = {0};

	if (stored->start_ns > INT64_MAX || stored->start_realtime_ns > INT64_MAX)
		return block_reader_create_error(&reader->blocks,
						 "the start time exceeds INT64_MAX ns");
	for (size_t i = 0; i < stored->n_labels; i++)
		vector_push(&labels,
			    (struct label){intern_bytes(&strings, stored->labels[i]->key),
					   intern_bytes(&strings, stored->labels[i]->value)});

	struct recording recording = {
		.start_ns = stored->start_ns,
		.start_realtime_ns = stored->start_realtime_ns,
		.start_monotonic_ns = stored->start_monotonic_ns,
		.event_name = intern_bytes(&strings, stored->event_name),

		.frequency = stored->frequency,
		.period = stored->period,
		.cpu_count = stored->cpu_count,
		.host_name = intern_bytes(&strings, stored->host_name),
		.kernel_release = intern_bytes(&strings, stored->kernel_release),
		.machine = intern_bytes(&strings, stored->machine),
		.labels = labels.items,
		.label_count = labels.count,
		.has_full_command_lines = stored->has_full_command_lines,
		.heap = {stored->heap_session_id, stored->heap_is_attached},
	};
	const char *error_message = read_sample_types(stored, &strings, &recording);

	if (!error_message && recording.heap.session_id &&
	    heap_find_first_type(&recording.types) < 0)
		error_message = "a recording has a heap_session_id, but not the five heap types";
	if (error_message)
		return block_reader_create_error(&reader->blocks, error_message);
	reader->has_recording = true;
	reader->has_full_command_lines = recording.has_full_command_lines;
	event_reader_begin(&reader->events, &recording);
	return sink_send(reader->events.sink,
			 &(struct event){.kind = EVENT_BEGIN, .begin = &recording});
}

static struct error *start_segment(struct trace_reader *reader, const Perfetto__TracePacket *packet)
{
	if (!reader->events.main)
		TRY(begin_recording(reader, packet->note->recording));
	clear_sequences(reader);
	reader->main_id = packet->trusted_packet_sequence_id;
	reader->events.main = find_sequence(reader, reader->main_id);
	if (reader->events.sink->streams &&
	    intern_get_count(&reader->events.profile->processes) +
		    intern_get_count(&reader->events.profile->modules)) {
		TRY(sink_signal(reader->events.sink, EVENT_CLEAR));
		profile_clear(reader->events.profile);
	}
	return nullptr;
}

/* Runs once per block, since a small file can inflate to huge tables. */
static struct error *check_memory(struct trace_reader *reader)
{
	uint64_t offset = reader->blocks.next_offset;

	if (offset == reader->last_checked_offset)
		return nullptr;
	reader->last_checked_offset = offset;
	if (profile_get_memory(reader->events.profile) <=
	    reader->initial_memory + BASE_MEMORY + MEMORY_PER_BYTE * offset)
		return nullptr;
	return error_create(
		EFBIG, "its stacks and names are past the limit of 1 GiB plus 64 times its size");
}

static struct error *update_state(struct trace_reader *reader, struct sequence *sequence,
				  const Perfetto__TracePacket *packet)
{
	bool is_cleared = packet->sequence_flags & PERFETTO__SEQUENCE_FLAG__STATE_CLEARED;

	if (is_cleared || packet->previous_packet_dropped) {
		clear_sequence(sequence);
		sequence->is_valid = is_cleared && packet->trusted_packet_sequence_id;
	}
	if (!sequence->is_valid)
		return nullptr;
	if (packet->trace_packet_defaults)
		sequence->default_clock = packet->trace_packet_defaults->timestamp_clock_id;
	if (!packet->has_interned_data)
		return nullptr;
	sequence->tables.has_full_command_lines = reader->has_full_command_lines;

	const char *error_message = table_reader_add(&sequence->tables, reader->events.profile,
						     &reader->entry_decoder, packet->interned_data);

	return error_message ? block_reader_create_error(&reader->blocks, error_message) : nullptr;
}

static struct error *read_packet(struct trace_reader *reader, const Perfetto__TracePacket *packet)
{
	const Unspool__Note *note = packet->note;

	/* Files may have been joined with cat. */
	if (note && note->kind_case == UNSPOOL__NOTE__KIND_FORMAT_VERSION) {
		TRY(file_type_check_version(note->format_version));
		return end_open_recording(reader);
	}
	if (note && note->kind_case == UNSPOOL__NOTE__KIND_RECORDING)
		TRY(start_segment(reader, packet));
	if (!reader->events.main) {
		reader->events.skipped[SKIP_NO_STATE] += packet->details != nullptr;
		return nullptr;
	}

	struct sequence *sequence = find_sequence(reader, packet->trusted_packet_sequence_id);

	if (!sequence)
		return block_reader_create_error(&reader->blocks,
						 "a segment is past the limit of 4,096 sequences");
	TRY(check_memory(reader));
	TRY(update_state(reader, sequence, packet));
	TRY(event_reader_read(&reader->events, sequence, packet));
	if (!note || note->kind_case != UNSPOOL__NOTE__KIND_END_NS)
		return nullptr;
	return end_recording(reader,
			     note->end_ns <= INT64_MAX ? note->end_ns : reader->events.latest_ns);
}

static void log_warnings(const struct trace_reader *reader, const char *name)
{
	static const char *const reasons[SKIP_COUNT] = {
		[SKIP_NO_STATE] = "whose sequence had no valid state",
		[SKIP_NO_TIME] = "without a timestamp",
		[SKIP_UNKNOWN_ID] = "with an unknown id",
		[SKIP_BAD_VALUE] = "with an invalid value",
	};
	scoped(buffer) struct buffer counts = {0};

	if (reader->is_end_missing || reader->blocks.is_truncated)
		log_message(
			"warning: %s is truncated or still being written; read all complete packets",
			name);
	for (size_t i = 0; i < SKIP_COUNT; i++)
		if (reader->events.skipped[i])
			buffer_printf(&counts, "%s%s %s", counts.size ? ", " : "",
				      units_format_count(reader->events.skipped[i]).text,
				      reasons[i]);
	if (counts.size)
		log_message("warning: skipped events in %s: %s", name, buffer_get_string(&counts));
}

static struct error *read_packets(struct trace_reader *reader)
{
	const Perfetto__TracePacket *packet;
	struct reader start;

	TRY(input_stream_peek(reader->blocks.stream, INPUT_PREFIX_SIZE, &start));
	TRY(file_type_check(start, input_stream_is_gzip(reader->blocks.stream)));
	for (;;) {
		TRY(block_reader_read_packet(&reader->blocks, &packet));
		if (!packet)
			break;
		TRY(read_packet(reader, packet));
		if (reader->stops_after_header && reader->has_recording)
			return nullptr;
	}
	if (!reader->has_recording)
		return error_create(EINVAL, "it is truncated before its first event");
	return end_open_recording(reader);
}

struct error *trace_read_request(const struct input_request *request)
{
	struct trace_reader reader = {.events = {request->profile, request->sink},
				      .stops_after_header = request->stops_after_header,
				      .initial_memory = profile_get_memory(request->profile)};

	block_reader_init(&reader.blocks, request->stream);

	struct error *err = read_packets(&reader);

	if (!err && !request->stops_after_header)
		log_warnings(&reader, request->name);
	clear_sequences(&reader);
	decoder_release(&reader.entry_decoder);
	block_reader_deinit(&reader.blocks);
	return err;
}

static const struct input_options only_traces = {.accepts_only_traces = true};

struct error *trace_read(int fd, const char *name, struct profile *profile, struct sink *sink)
{
	return input_read(fd, name, &only_traces, profile, sink);
}

struct error *trace_read_path(const char *path, struct profile *profile, struct sink *sink)
{
	return input_read_path(path, &only_traces, profile, sink);
}

struct error *trace_read_header(int fd, const char *name, struct recording **out)
{
	return input_read_header(fd, name, &only_traces, out);
}
