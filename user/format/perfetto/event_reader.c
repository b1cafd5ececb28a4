#include "format/perfetto/event_reader.h"

#include "base/clock.h"

static struct error *skip_event(struct event_reader *reader, enum skip_reason reason)
{
	reader->skipped[reason]++;
	return nullptr;
}

/* The event happened from start_ns to end_ns. */
static struct error *send_timed_event(struct event_reader *reader, const struct event *event,
				      uint64_t start_ns, uint64_t end_ns)
{
	if (end_ns < start_ns || end_ns > INT64_MAX)
		return skip_event(reader, SKIP_BAD_VALUE);
	reader->latest_ns = MAX(reader->latest_ns, end_ns);
	return sink_send(reader->sink, event);
}

static void read_snapshot(struct event_reader *reader, struct sequence *sequence,
			  const Perfetto__ClockSnapshot *snapshot)
{
	reader->suspended_ns = 0;
	for (size_t i = 0; i < snapshot->n_clocks; i++) {
		const Perfetto__Clock *clock = snapshot->clocks[i];

		if (clock->clock_id == PERFETTO__CLOCK_ID__BOOTTIME)
			reader->suspended_ns += clock->timestamp;
		if (clock->clock_id == PERFETTO__CLOCK_ID__MONOTONIC)
			reader->suspended_ns -= clock->timestamp;
		if (clock->clock_id == PERFETTO__CLOCK_ID__DELTAS) {
			sequence->has_delta_clock =
				clock->is_incremental && clock->unit_multiplier_ns == NS_PER_US;
			sequence->delta_clock_us = clock->timestamp;
		}
	}
}

/* Returns false without a timestamp. Every packet on the delta clock advances that clock. */
static bool read_time(struct sequence *sequence, const Perfetto__TracePacket *packet,
		      uint64_t *time_ns)
{
	uint32_t clock = packet->timestamp_clock_id ?: sequence->default_clock;

	*time_ns = packet->timestamp;
	if (clock != PERFETTO__CLOCK_ID__DELTAS)
		return packet->has_timestamp && (!clock || clock == PERFETTO__CLOCK_ID__BOOTTIME);
	sequence->delta_clock_us += packet->timestamp;
	*time_ns = sequence->delta_clock_us * NS_PER_US;
	return packet->has_timestamp && sequence->has_delta_clock;
}

static uint32_t find_main_id(const struct event_reader *reader, enum table table, uint64_t iid)
{
	return table_reader_find(&reader->main->tables, table, iid);
}

void event_reader_begin(struct event_reader *reader, const struct recording *recording)
{
	reader->period = recording->period;
	reader->latest_ns = recording->start_ns;
	reader->type_count = recording->types.count;
	reader->off_cpu_type = __builtin_ctzg(recording_get_off_cpu_measure(recording).types,
					      (int)MAX_SAMPLE_TYPES);
	reader->interval_types = reader->block_types = (struct measure){};
	if (recording->heap.session_id)
		reader->block_types.types = (1U << HEAP_ALLOC_SPACE | 1U << HEAP_INUSE_SPACE)
					    << heap_find_first_type(&recording->types);
	for (unsigned i = 0; i < recording->types.count; i++)
		if (recording->types.items[i].aggregation == AGGREGATION_DURATION)
			reader->interval_types.types |= measure_from_type(i).types;
}

/* Returns false if the type is not in the table, or does not agree with wait_kind. */
static inline bool read_type(const struct event_reader *reader, uint32_t stored_type,
			     uint32_t wait_kind, uint8_t *out)
{
	uint32_t type = stored_type ?: wait_kind ? reader->off_cpu_type : 0;

	*out = type;
	return type < reader->type_count && wait_kind < WAIT_KIND_COUNT &&
	       (type == reader->off_cpu_type) == (wait_kind != WAIT_NONE);
}

static enum skip_reason read_extras(struct event_reader *reader,
				    const Unspool__SampleExtras *extras, struct sample *sample)
{
	struct related related = {
		find_main_id(reader, TABLE_THREADS, extras->related_thread_iid),
		find_main_id(reader, TABLE_STACKS, extras->related_callstack_iid),
	};

	sample->labels = find_main_id(reader, TABLE_LABEL_SETS, extras->label_set_iid);
	if (sample->labels == UNKNOWN_ID || related.thread == UNKNOWN_ID ||
	    related.stack == UNKNOWN_ID)
		return SKIP_UNKNOWN_ID;
	if (extras->block_id && !measure_has_type(reader->block_types, sample->type))
		return SKIP_BAD_VALUE;
	sample->block = (struct heap_block){extras->block_id, extras->block_size};
	if (related.thread || related.stack)
		sample->related = profile_add_related(reader->profile, &related);
	return SKIP_NONE;
}

/* Reads the fields common to all three sample messages. A nullptr `state` selects the thread's. */
static enum skip_reason read_details(struct event_reader *reader,
				     const Unspool__SampleDetails *details,
				     struct annotation *state, struct sample *sample)
{
	sample->thread = details ? find_main_id(reader, TABLE_THREADS, details->thread_iid) : 0;
	if (!is_known_id(sample->thread))
		return SKIP_UNKNOWN_ID;
	if (!state)
		state = vector_get_or_extend(&reader->main->annotations, details->thread_iid);
	if (details->has_phase)
		state->phase = details->phase;
	if (details->has_activities_iid)
		state->activities = find_main_id(reader, TABLE_ACTIVITIES, details->activities_iid);
	if (state->activities == UNKNOWN_ID)
		return SKIP_UNKNOWN_ID;
	if (state->phase >= PHASE_COUNT || details->stack_status >= STACK_STATUS_COUNT ||
	    details->cpu_mode > CPU_MODE_KERNEL || details->waker_kind >= WAKER_KIND_COUNT ||
	    details->wait_flags > WAIT_ALL_FLAGS ||
	    !read_type(reader, details->extras ? details->extras->type : 0, details->wait_kind,
		       &sample->type))
		return SKIP_BAD_VALUE;
	sample->weight = details->has_weight ? details->weight : reader->period;
	sample->activities = state->activities;
	sample->cpu = details->has_cpu ? details->cpu : CPU_UNKNOWN;
	sample->mode = details->cpu_mode;
	sample->status = details->stack_status;
	sample->wait = details->wait_kind;
	sample->wait_flags = details->wait_flags;
	sample->waker = details->waker_kind;
	sample->phase = state->phase;
	return details->extras ? read_extras(reader, details->extras, sample) : SKIP_NONE;
}

static struct error *send_sample(struct event_reader *reader, const struct sequence *sequence,
				 struct event *event, uint64_t stack_iid)
{
	struct sample *sample = &event->sample;

	sample->stack = table_reader_find(&sequence->tables, TABLE_STACKS, stack_iid);
	if (!is_known_id(sample->stack))
		return skip_event(reader, SKIP_UNKNOWN_ID);
	return send_timed_event(reader, event, sample->time_ns,
				sample->time_ns +
					(measure_has_type(reader->interval_types, sample->type) ?
						 sample->weight :
						 0));
}

/* Reads a PerfSample or a StackSample. */
static struct error *read_sample(struct event_reader *reader, const struct sequence *sequence,
				 const Perfetto__TracePacket *packet, const uint64_t *time_ns)
{
	bool is_stack_sample = packet->data_case == PERFETTO__TRACE_PACKET__DATA_STACK_SAMPLE;
	struct event event = {.kind = EVENT_SAMPLE};
	struct sample *sample = &event.sample;
	enum skip_reason reason = sequence->is_valid ?
					  read_details(reader, packet->details, nullptr, sample) :
					  SKIP_NO_STATE;
	Perfetto__ExecutionContext context = {0};

	if (reason || !time_ns)
		return skip_event(reader, reason ?: SKIP_NO_TIME);
	if (is_stack_sample) {
		sample->weight = packet->stack_sample->primary_weight;
		context = *(packet->stack_sample->execution_context ?: &context);
	} else {
		context.has_cpu = packet->perf_sample->has_cpu;
		context.cpu = packet->perf_sample->cpu;
		context.mode = swap_cpu_mode(packet->perf_sample->cpu_mode);
	}
	if (context.mode > CPU_MODE_KERNEL || (sample->wait != WAIT_NONE && !is_stack_sample))
		return skip_event(reader, SKIP_BAD_VALUE);
	sample->time_ns = *time_ns;
	sample->mode = context.mode;
	sample->cpu = context.has_cpu ? context.cpu : sample->cpu;
	return send_sample(reader, sequence, &event,
			   is_stack_sample ? packet->stack_sample->callstack_iid :
					     packet->perf_sample->callstack_iid);
}

static struct error *read_streaming_samples(struct event_reader *reader, struct sequence *sequence,
					    const Perfetto__TracePacket *packet)
{
	const Perfetto__StreamingProfilePacket *stored = packet->streaming_profile_packet;
	size_t delta_count = sequence->has_thread ? stored->n_timestamp_delta_us : 0;
	struct event event = {.kind = EVENT_SAMPLE};
	enum skip_reason reason = sequence->is_valid ?
					  read_details(reader, packet->details,
						       &sequence->annotation, &event.sample) :
					  SKIP_NO_STATE;

	/* Deltas without a stack still move the clock. */
	for (size_t i = 0; i < MAX(delta_count, stored->n_callstack_iid); i++) {
		sequence->thread_clock_us += i < delta_count ? stored->timestamp_delta_us[i] : 0;
		event.sample.time_ns = sequence->thread_clock_us * NS_PER_US + reader->suspended_ns;
		if (i >= stored->n_callstack_iid)
			continue;
		if (reason || i >= delta_count)
			skip_event(reader, reason ?: SKIP_NO_TIME);
		else
			TRY(send_sample(reader, sequence, &event, stored->callstack_iid[i]));
	}
	return nullptr;
}

static struct error *read_symbols(struct event_reader *reader,
				  const Perfetto__ModuleSymbols *stored)
{
	scoped(vector) VECTOR(struct source_line) lines = {0};
	struct profile *profile = reader->profile;
	module_id module = find_main_id(reader, TABLE_MAPPINGS, stored->mapping_iid);

	if (!is_known_id(module))
		return skip_event(reader, SKIP_UNKNOWN_ID);
	for (size_t i = 0; i < stored->n_address_symbols; i++) {
		const Perfetto__AddressSymbols *address = stored->address_symbols[i];

		lines.count = 0;
		for (size_t next = address->n_lines; next--;) {
			const Perfetto__Line *line = address->lines[next];

			vector_push(&lines,
				    (struct source_line){
					    intern_stored_bytes(profile, line->function_name),
					    intern_stored_bytes(profile, line->source_file_name),
					    line->line_number});
		}
		profile_set_lines(profile, module, address->address,
				  (struct source_lines){lines.items, lines.count});
		TRY(sink_send(reader->sink,
			      &(struct event){.kind = EVENT_SYMBOLS,
					      .symbols = {module, address->address}}));
	}
	return nullptr;
}

static struct error *read_counter(struct event_reader *reader, const Perfetto__TrackEvent *stored,
				  const uint64_t *time_ns)
{
	uint64_t measure = stored->track_uuid - FIRST_SYSTEM_TRACK;
	double value = stored->double_counter_value;

	if (stored->type != PERFETTO__TRACK_EVENT_TYPE__COUNTER)
		return nullptr;
	if (!time_ns)
		return skip_event(reader, SKIP_NO_TIME);
	if (measure >= SYSTEM_MEASURE_COUNT || !(value >= 0 && value <= UINT32_MAX))
		return skip_event(reader, SKIP_BAD_VALUE);
	return send_timed_event(
		reader, &(struct event){.kind = EVENT_SYSTEM, .system = {*time_ns, measure, value}},
		*time_ns, *time_ns);
}

static struct error *read_loss(struct event_reader *reader, const Unspool__Loss *stored)
{
	struct loss loss = {
		.time_ns = stored->time_ns,
		.count = stored->count,
		.weight = stored->weight,
		.thread = find_main_id(reader, TABLE_THREADS, stored->thread_iid),
		.cpu = stored->has_cpu ? stored->cpu : CPU_UNKNOWN,
		.cause = stored->cause,
		.wait = stored->wait_kind,
	};

	if (stored->cause >= LOSS_CAUSE_COUNT ||
	    !read_type(reader, stored->type, stored->wait_kind, &loss.type))
		return skip_event(reader, SKIP_BAD_VALUE);
	if (loss.thread == UNKNOWN_ID)
		return skip_event(reader, SKIP_UNKNOWN_ID);
	return send_timed_event(reader, &(struct event){.kind = EVENT_LOSS, .loss = loss},
				loss.time_ns, loss.time_ns);
}

static struct error *read_heap_change(struct event_reader *reader,
				      const Unspool__HeapChange *stored, const uint64_t *time_ns)
{
	if (!time_ns)
		return skip_event(reader, SKIP_NO_TIME);
	if (!reader->block_types.types || stored->action >= HEAP_ACTION_COUNT)
		return skip_event(reader, SKIP_BAD_VALUE);

	struct heap_change change = {*time_ns, stored->block_id, stored->remaining_size,
				     stored->action};

	return send_timed_event(reader, &(struct event){.kind = EVENT_HEAP, .heap = change},
				*time_ns, *time_ns);
}

static struct error *read_call(struct event_reader *reader, const Unspool__Call *stored,
			       const Perfetto__TracePacket *packet)
{
	struct timed_call call = {
		.start_ns = packet->timestamp,
		.duration_ns = stored->duration_ns,
		.count = stored->has_count ? stored->count : 1,
		.thread = find_main_id(reader, TABLE_THREADS, stored->thread_iid),
		.name = intern_stored_bytes(reader->profile, stored->name),
		.outcome = stored->outcome,
		.can_migrate = stored->can_migrate,
	};

	if (packet->timestamp_clock_id != PERFETTO__CLOCK_ID__BOOTTIME)
		return skip_event(reader, SKIP_NO_TIME);
	if (stored->outcome >= CALL_OUTCOME_COUNT ||
	    (timed_call_has_duration(&call) ? call.count != 1 : call.duration_ns != 0))
		return skip_event(reader, SKIP_BAD_VALUE);
	if (!is_known_id(call.thread))
		return skip_event(reader, SKIP_UNKNOWN_ID);
	return send_timed_event(reader, &(struct event){.kind = EVENT_CALL, .call = call},
				call.start_ns, timed_call_get_end(&call));
}

static struct error *read_note(struct event_reader *reader, const Unspool__Note *note)
{
	struct process_exit exit;
	struct pause pause;

	switch (note->kind_case) {
	case UNSPOOL__NOTE__KIND_LOSS:
		return read_loss(reader, note->loss);
	case UNSPOOL__NOTE__KIND_EXIT:
		exit = (struct process_exit){
			note->exit->time_ns,
			find_main_id(reader, TABLE_PROCESSES, note->exit->process_iid)};
		if (!is_known_id(exit.process))
			return skip_event(reader, SKIP_UNKNOWN_ID);
		return send_timed_event(reader, &(struct event){.kind = EVENT_EXIT, .exit = exit},
					exit.time_ns, exit.time_ns);
	case UNSPOOL__NOTE__KIND_PAUSE:
		pause = (struct pause){note->pause->start_ns, note->pause->end_ns};
		return send_timed_event(reader,
					&(struct event){.kind = EVENT_PAUSE, .pause = pause},
					pause.start_ns, pause.end_ns);
	default:
		return nullptr;
	}
}

static struct error *read_data(struct event_reader *reader, struct sequence *sequence,
			       const Perfetto__TracePacket *packet)
{
	uint64_t time;
	const uint64_t *time_ns = read_time(sequence, packet, &time) ? &time : nullptr;

	if (packet->note && packet->note->kind_case == UNSPOOL__NOTE__KIND_HEAP_CHANGE)
		return read_heap_change(reader, packet->note->heap_change, time_ns);
	switch (packet->data_case) {
	case PERFETTO__TRACE_PACKET__DATA_PERF_SAMPLE:
		/* A loss is read from its note. */
		return packet->perf_sample->has_kernel_records_lost ?
			       nullptr :
			       read_sample(reader, sequence, packet, time_ns);
	case PERFETTO__TRACE_PACKET__DATA_STACK_SAMPLE:
		return packet->is_duplicate ? nullptr :
					      read_sample(reader, sequence, packet, time_ns);
	case PERFETTO__TRACE_PACKET__DATA_STREAMING_PROFILE_PACKET:
		return read_streaming_samples(reader, sequence, packet);
	case PERFETTO__TRACE_PACKET__DATA_MODULE_SYMBOLS:
		return read_symbols(reader, packet->module_symbols);
	case PERFETTO__TRACE_PACKET__DATA_TRACK_EVENT:
		return read_counter(reader, packet->track_event, time_ns);
	case PERFETTO__TRACE_PACKET__DATA_CLOCK_SNAPSHOT:
		read_snapshot(reader, sequence, packet->clock_snapshot);
		return nullptr;
	case PERFETTO__TRACE_PACKET__DATA_THREAD_DESCRIPTOR:
		sequence->has_thread = sequence->is_valid;
		sequence->thread_clock_us = packet->thread_descriptor->reference_timestamp_us;
		return nullptr;
	default:
		return nullptr;
	}
}

struct error *event_reader_read(struct event_reader *reader, struct sequence *sequence,
				const Perfetto__TracePacket *packet)
{
	TRY(read_data(reader, sequence, packet));
	if (packet->note && packet->note->kind_case == UNSPOOL__NOTE__KIND_CALL)
		return read_call(reader, packet->note->call, packet);
	return packet->note ? read_note(reader, packet->note) : nullptr;
}
