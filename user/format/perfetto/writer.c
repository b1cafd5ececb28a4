/* The two Perfetto formats. They differ only in how samples of CPU time are written. */
#include "format/perfetto/writer.h"

#include "base/clock.h"
#include "format/format.h"
#include "format/perfetto/call_slices.h"
#include "format/perfetto/header_writer.h"
#include "format/perfetto/heap_writer.h"
#include "format/perfetto/stack_writer.h"
#include "format/perfetto/track_writer.h"
#include "format/perfetto/type_sequences.h"
#include "format/perfetto/wait_slices.h"
#include "format/perfetto/wall_clock.h"

enum {
	MAIN_SEQUENCE = 1,
	THREAD_SEQUENCES = 512,
	BATCH_FLUSH_SIZE = 128 << 10, /* bytes of held packets */
	PERFETTO_CPU_LIMIT = 4096,    /* its importer aborts from here on */
};

#define NEEDS_STATE WHEN(true, sequence_flags, PERFETTO__SEQUENCE_FLAG__NEEDS_STATE)

/* The streaming encoding's sequence for one thread. */
struct thread_sequence {
	struct table_writer tables;
	thread_id thread; /* 0 while free */
	uint64_t time_us;
	struct annotation annotation;
};

struct thread_state {
	struct annotation annotation; /* on the main sequence */
	struct thread_sequence *sequence;
};

struct writer {
	struct sink sink;
	struct block_writer blocks;
	struct table_writer main;
	struct stack_writer main_stacks; /* which the held packets need */
	struct stack_writer thread_stacks;
	struct symbol_writer symbols;
	struct track_writer tracks;
	struct call_slices call_slices;
	struct type_sequences type_sequences;
	struct heap_writer heap;
	struct wait_slices wait_slices;

	struct recording *recording;
	struct file_clocks clocks;
	bool in_segment;
	bool has_wall_time;
	uint64_t time_us;		     /* the main sequence's delta clock */
	uint64_t latest_us;		     /* of all samples */
	VECTOR(struct thread_state) threads; /* by iid */
	struct thread_sequence *sequences;   /* THREAD_SEQUENCES of them, if streaming */
};

static void start_segment(struct writer *writer)
{
	if (writer->in_segment)
		return;
	writer->in_segment = true;
	writer->latest_us = MAX(writer->latest_us, writer->recording->start_ns / NS_PER_US);
	writer->time_us = writer->clocks.boottime_us = writer->latest_us;
	header_write_segment(&writer->main, &writer->clocks, writer->recording);
}

/* Writes the new stacks, the packets that were held back for them, and their lines. */
static void end_batch(struct writer *writer)
{
	writer->blocks.is_holding = false;
	type_sequences_define_stacks(&writer->type_sequences);
	stack_writer_define(&writer->main_stacks, &writer->main);
	table_writer_send_definitions(&writer->main);
	block_writer_add_held(&writer->blocks);
	symbol_writer_flush(&writer->symbols, (writer->latest_us + 1) * NS_PER_US);
}

static void clear_segment(struct writer *writer)
{
	writer->in_segment = false;
	table_writer_clear(&writer->main);
	symbol_writer_clear(&writer->symbols);
	track_writer_clear(&writer->tracks);
	call_slices_clear(&writer->call_slices);
	type_sequences_clear(&writer->type_sequences);
	wait_slices_clear(&writer->wait_slices);
	vector_deinit(&writer->threads);
	for (size_t i = 0; writer->sequences && i < THREAD_SEQUENCES; i++) {
		table_writer_clear(&writer->sequences[i].tables);
		writer->sequences[i].thread = 0;
	}
}

static void end_batch_if_full(struct writer *writer)
{
	if (writer->blocks.held.size >= BATCH_FLUSH_SIZE ||
	    stack_writer_is_full(&writer->main_stacks) ||
	    type_sequences_are_full(&writer->type_sequences))
		end_batch(writer);
}

static void end_segment(struct writer *writer)
{
	while (wait_slices_flush_next(&writer->wait_slices))
		end_batch_if_full(writer);
	writer->blocks.is_holding = true;
	heap_writer_end_segment(&writer->heap);
	end_batch(writer);
	track_writer_end_slices(&writer->tracks);
	clear_segment(writer);
}

static void begin_recording(struct writer *writer, const struct recording *recording)
{
	bool is_first = !writer->recording;

	recording_destroy(writer->recording);
	writer->recording = recording_copy(recording);
	writer->tracks.start_ns = recording->start_ns;
	writer->has_wall_time =
		recording_has_cpu_time(recording) && recording_get_off_cpu_measure(recording).types;
	type_sequences_begin(&writer->type_sequences, writer->recording);
	heap_writer_begin(&writer->heap, recording);
	if (is_first) {
		writer->clocks = file_clocks_from_recording(recording);
		header_write_file(&writer->blocks, &writer->clocks);
	}
	start_segment(writer);
	if (is_first)
		header_write_metadata(&writer->main, recording);
	block_writer_flush(&writer->blocks);
}

static uint32_t write_thread(struct writer *writer, thread_id thread, uint64_t time_ns)
{
	if (thread && !table_writer_find(&writer->main, TABLE_THREADS, thread))
		track_write_thread(&writer->tracks, thread, time_ns);
	return table_write_thread(&writer->main, thread);
}

/* The state for encoding one sample. */
struct sample_context {
	const struct sample *sample;
	uint32_t pid;
	uint32_t tid;
	uint64_t time_us;
	struct thread_state *thread;
	Unspool__SampleDetails details;
};

static void encode_annotation(struct writer *writer, struct sample_context *out,
			      struct annotation *previous)
{
	const struct sample *sample = out->sample;

	out->details.has_phase = sample->phase != previous->phase;
	out->details.phase = sample->phase;
	out->details.has_activities_iid = sample->activities != previous->activities;
	if (out->details.has_activities_iid)
		out->details.activities_iid =
			table_write_activities(&writer->main, sample->activities);
	*previous = (struct annotation){sample->activities, sample->phase};
}

/* time_us is the delta clock of sequence. */
static void send_sample_packet(struct writer *writer, struct sample_context *out,
			       struct table_writer *sequence, uint64_t *time_us,
			       Perfetto__TracePacket *packet)
{
	encode_annotation(writer, out, &out->thread->annotation);
	if (sequence != &writer->main)
		table_writer_send_definitions(&writer->main);
	packet->details = &out->details;
	packet->has_timestamp = true;
	packet->timestamp = out->time_us - *time_us;
	*time_us = out->time_us;
	table_writer_send(sequence, packet);
}

static void write_perf_sample(struct writer *writer, struct sample_context *out)
{
	static const uint8_t errors[STACK_STATUS_COUNT] = {
		[STACK_TOO_DEEP] = PERFETTO__UNWIND_ERROR__MAX_FRAMES_EXCEEDED,
		[STACK_ABSENT_PAGE] = PERFETTO__UNWIND_ERROR__MEMORY_INVALID,
		[STACK_NO_UNWIND_INFO] = PERFETTO__UNWIND_ERROR__UNWIND_INFO,
		[STACK_BAD_UNWIND_INFO] = PERFETTO__UNWIND_ERROR__UNWIND_INFO,
		[STACK_NO_MAPPING] = PERFETTO__UNWIND_ERROR__INVALID_MAP,
		[STACK_NO_FILE] = PERFETTO__UNWIND_ERROR__INVALID_ELF,
		[STACK_FRAME_LIMIT] = PERFETTO__UNWIND_ERROR__MAX_FRAMES_EXCEEDED,
		[STACK_KERNEL_FRAME_LIMIT] = PERFETTO__UNWIND_ERROR__MAX_FRAMES_EXCEEDED,
		[STACK_EXTENT_UNKNOWN] = PERFETTO__UNWIND_ERROR__MAX_FRAMES_EXCEEDED,
		[STACK_MAPPINGS_LOST] = PERFETTO__UNWIND_ERROR__INVALID_MAP,
		[STACK_READ_TIMEOUT] = PERFETTO__UNWIND_ERROR__INVALID_ELF,
		[STACK_JIT_FRAME_SIZE_UNKNOWN] = PERFETTO__UNWIND_ERROR__UNWIND_INFO,
		[STACK_SWITCH_UNRESOLVED] = PERFETTO__UNWIND_ERROR__UNWIND_INFO,
		[STACK_JIT_CODE_FREED] = PERFETTO__UNWIND_ERROR__MEMORY_INVALID,
		[STACK_JAVA_FRAME_UNKNOWN] = PERFETTO__UNWIND_ERROR__UNWIND_INFO,
		[STACK_VIRTUAL_THREAD] = PERFETTO__UNWIND_ERROR__MEMORY_INVALID,
		[STACK_RUNTIME_UNREADABLE] = PERFETTO__UNWIND_ERROR__MEMORY_INVALID,
	};
	const struct sample *sample = out->sample;
	Perfetto__PerfSample stored =
		PERFETTO(perf_sample, WHEN(sample->cpu < PERFETTO_CPU_LIMIT, cpu, sample->cpu),
			 WHEN(true, pid, out->pid), WHEN(true, tid, out->tid),
			 WHEN(true, callstack_iid,
			      stack_writer_add(&writer->main_stacks, &writer->main, sample->stack)),
			 SOME(cpu_mode, swap_cpu_mode(sample->mode)),

			 SOME(unwind_error, errors[sample->status]));

	send_sample_packet(writer, out, &writer->main, &writer->time_us,
			   PACKET(NEEDS_STATE, DATA(PERF_SAMPLE, perf_sample, &stored)));
}

static void write_stack_sample(struct writer *writer, struct sample_context *out,
			       struct table_writer *sequence, struct stack_writer *stacks,
			       uint64_t *time_us)
{
	const struct sample *sample = out->sample;
	Perfetto__TaskContext task = PERFETTO(task_context, .pid = out->pid, .tid = out->tid);
	Perfetto__ExecutionContext execution = PERFETTO(
		execution_context, WHEN(sample->cpu < PERFETTO_CPU_LIMIT, cpu, sample->cpu),
		SOME(mode, sample->mode));
	Perfetto__StackSample stored =
		PERFETTO(stack_sample, .task_context = &task, .execution_context = &execution,
			 .callstack_iid = stack_writer_add(stacks, sequence, sample->stack),
			 .primary_weight = sample->weight);
	struct wall_clock_measures measures;

	if (sequence == &writer->main)
		wall_clock_set_measures(sample, &measures, &stored);
	out->details.has_weight = false;
	send_sample_packet(writer, out, sequence, time_us,
			   PACKET(NEEDS_STATE, DATA(STACK_SAMPLE, stack_sample, &stored)));
}

/* Returns a free sequence, or else the least recently used. */
static struct thread_sequence *find_reusable_sequence(struct writer *writer)
{
	struct thread_sequence *oldest = writer->sequences;

	for (size_t i = 0; i < THREAD_SEQUENCES && oldest->thread; i++)
		if (!writer->sequences[i].thread || writer->sequences[i].time_us < oldest->time_us)
			oldest = &writer->sequences[i];
	return oldest;
}

static struct thread_sequence *get_thread_sequence(struct writer *writer,
						   const struct sample_context *out)
{
	struct thread_sequence *sequence = out->thread->sequence;

	if (sequence && sequence->thread == out->sample->thread)
		return sequence;
	sequence = out->thread->sequence = find_reusable_sequence(writer);
	table_writer_clear(&sequence->tables);
	*sequence = (struct thread_sequence){
		.tables = {.profile = writer->main.profile,
			   .blocks = &writer->blocks,
			   .sequence_id = MAIN_SEQUENCE + 1 + (sequence - writer->sequences)},
		.thread = out->sample->thread,
		.time_us = out->time_us,
	};

	Perfetto__ThreadDescriptor thread =
		PERFETTO(thread_descriptor, .pid = out->pid, .tid = out->tid,
			 .reference_timestamp_us = out->time_us - writer->clocks.suspended_us);

	table_writer_send(&sequence->tables,
			  PACKET(AT(out->time_us * NS_PER_US),
				 WHEN(true, sequence_flags, PERFETTO__SEQUENCE_FLAG__STATE_CLEARED),
				 DATA(THREAD_DESCRIPTOR, thread_descriptor, &thread)));
	return sequence;
}

static void write_streaming_sample(struct writer *writer, struct sample_context *out)
{
	const struct sample *sample = out->sample;
	struct thread_sequence *sequence = get_thread_sequence(writer, out);
	uint64_t stack = stack_writer_add(&writer->thread_stacks, &sequence->tables, sample->stack);
	int64_t delta_us = out->time_us - sequence->time_us;
	Perfetto__StreamingProfilePacket stored =
		PERFETTO(streaming_profile_packet, .n_callstack_iid = 1, .callstack_iid = &stack,
			 .n_timestamp_delta_us = 1, .timestamp_delta_us = &delta_us);

	sequence->time_us = out->time_us;
	out->details.has_cpu = sample->cpu != CPU_UNKNOWN;
	out->details.has_cpu_mode = sample->mode != CPU_MODE_UNKNOWN;
	encode_annotation(writer, out, &sequence->annotation);
	table_writer_send_definitions(&writer->main);
	stack_writer_define(&writer->thread_stacks, &sequence->tables);
	table_writer_send(&sequence->tables, PACKET(NEEDS_STATE, .details = &out->details,
						    DATA(STREAMING_PROFILE_PACKET,
							 streaming_profile_packet, &stored)));
}

/* A wait kind implies the type. */
static uint32_t get_stored_type(uint8_t type, enum wait_kind wait)
{
	return wait == WAIT_NONE ? type : 0;
}

static Unspool__SampleExtras write_extras(struct writer *writer, const struct sample *sample)
{
	const struct related *related = profile_get_related(writer->main.profile, sample->related);
	uint32_t labels = table_write_label_set(&writer->main, sample->labels);
	uint32_t thread = write_thread(writer, related->thread, sample->time_ns);
	uint32_t stack = stack_writer_add(&writer->main_stacks, &writer->main, related->stack);

	return (Unspool__SampleExtras)UNSPOOL(
		sample_extras, SOME(type, get_stored_type(sample->type, sample->wait)),
		SOME(label_set_iid, labels), SOME(related_thread_iid, thread),
		SOME(related_callstack_iid, stack), SOME(block_id, sample->block.id),
		SOME(block_size, sample->block.size));
}

static void write_sample(struct writer *writer, const struct sample *sample)
{
	const struct thread *thread = profile_get_thread(writer->main.profile, sample->thread);
	uint32_t iid = write_thread(writer, sample->thread, sample->time_ns);
	bool has_own_weight = sample->weight != writer->recording->period;
	Unspool__SampleExtras extras;
	struct sample_context out = {
		.sample = sample,
		.pid = profile_get_process(writer->main.profile, thread->process)->pid,
		.tid = thread->tid,
		.time_us = sample->time_ns / NS_PER_US,
		.thread = vector_get_or_extend(&writer->threads, iid),
		.details = UNSPOOL(
			sample_details, .thread_iid = iid,
			WHEN(has_own_weight, weight, sample->weight),
			SOME(stack_status, sample->status), SOME(wait_kind, sample->wait),
			SOME(wait_flags, sample->wait_flags), SOME(waker_kind, sample->waker),
			WHEN(sample->cpu >= PERFETTO_CPU_LIMIT && sample->cpu != CPU_UNKNOWN, cpu,
			     sample->cpu),
			.cpu_mode = sample->mode),
	};

	writer->latest_us = MAX(writer->latest_us, out.time_us);
	if (sample->block.id)
		heap_writer_add_block(&writer->heap, sample);
	track_write_annotation(&writer->tracks, sample);
	if (sample->block.id || sample->labels || sample->related ||
	    get_stored_type(sample->type, sample->wait)) {
		extras = write_extras(writer, sample);
		out.details.extras = &extras;
	}

	struct type_sequence *sequence =
		type_sequences_get(&writer->type_sequences, sample->type, &writer->clocks);

	if (sequence)
		write_stack_sample(writer, &out, &sequence->tables, &sequence->stacks,
				   &sequence->time_us);
	else if (sample->wait != WAIT_NONE)
		write_stack_sample(writer, &out, &writer->main, &writer->main_stacks,
				   &writer->time_us);
	else if (writer->sequences)
		write_streaming_sample(writer, &out);
	else
		write_perf_sample(writer, &out);
	if (sample->wait != WAIT_NONE)
		wait_slices_add(&writer->wait_slices, sample, iid);
	else if (writer->has_wall_time && sample->type == SAMPLE_TYPE_EVENT)
		wall_clock_write_cpu_sample(&writer->main, &writer->main_stacks, &writer->time_us,
					    sample);
}

static void write_loss(struct writer *writer, const struct loss *loss)
{
	uint32_t thread = write_thread(writer, loss->thread, loss->time_ns);
	Unspool__Loss stored = UNSPOOL(loss, .time_ns = loss->time_ns, .count = loss->count,
				       .weight = loss->weight, SOME(thread_iid, thread),
				       WHEN(loss->cpu != CPU_UNKNOWN, cpu, loss->cpu),
				       .cause = loss->cause, SOME(wait_kind, loss->wait),
				       SOME(type, get_stored_type(loss->type, loss->wait)));
	Perfetto__PerfSample statistic =
		PERFETTO(perf_sample, WHEN(loss->cpu < PERFETTO_CPU_LIMIT, cpu, loss->cpu),
			 WHEN(true, kernel_records_lost, loss->count));

	table_writer_send(&writer->main, PACKET(AT(loss->time_ns), NOTE(LOSS, loss, &stored),
						DATA(PERF_SAMPLE, perf_sample,
						     loss->count ? &statistic : nullptr)));
}

static void write_heap_change(struct writer *writer, const struct heap_change *change)
{
	Unspool__HeapChange stored =
		UNSPOOL(heap_change, .block_id = change->block_id, SOME(action, change->action),
			SOME(remaining_size, change->remaining_size));
	uint64_t time_us = change->time_ns / NS_PER_US;

	heap_writer_add_change(&writer->heap, change);
	table_writer_send(&writer->main, PACKET(WHEN(true, timestamp, time_us - writer->time_us),
						NOTE(HEAP_CHANGE, heap_change, &stored)));
	writer->time_us = time_us;
}

static void write_exit(struct writer *writer, const struct process_exit *exit)
{
	Unspool__Exit stored =
		UNSPOOL(exit, .time_ns = exit->time_ns,
			.process_iid = table_write_process(&writer->main, exit->process));

	table_writer_send(&writer->main, PACKET(NOTE(EXIT, exit, &stored)));
	track_write_exit(&writer->tracks, exit);
}

static void write_pause(struct writer *writer, const struct pause *pause)
{
	Unspool__Pause stored =
		UNSPOOL(pause, .start_ns = pause->start_ns, .end_ns = pause->end_ns);

	table_writer_send(&writer->main, PACKET(NOTE(PAUSE, pause, &stored)));
	track_write_pause(&writer->tracks, pause);
}

static void end_recording(struct writer *writer, uint64_t end_ns)
{
	end_segment(writer);
	table_writer_send(&writer->main, PACKET(NOTE(END_NS, end_ns, end_ns)));
}

static struct error *writer_accept(struct sink *sink, const struct event *event)
{
	struct writer *writer = container_of(sink, struct writer, sink);

	if (event->kind >= EVENT_SAMPLE && event->kind <= EVENT_PAUSE) {
		start_segment(writer);
		writer->blocks.is_holding = true;
	}
	switch (event->kind) {
	case EVENT_BEGIN:
		begin_recording(writer, event->begin);
		break;
	case EVENT_SAMPLE:
		write_sample(writer, &event->sample);
		break;
	case EVENT_LOSS:
		write_loss(writer, &event->loss);
		break;
	case EVENT_CALL:
		call_slices_add(&writer->call_slices, &event->call,
				write_thread(writer, event->call.thread, event->call.start_ns));
		break;
	case EVENT_SYMBOLS:
		symbol_writer_add(&writer->symbols, &event->symbols);
		break;
	case EVENT_EXIT:
		write_exit(writer, &event->exit);
		break;
	case EVENT_SYSTEM:
		track_write_reading(&writer->tracks, &event->system);
		break;
	case EVENT_HEAP:
		write_heap_change(writer, &event->heap);
		break;
	case EVENT_PAUSE:
		write_pause(writer, &event->pause);
		break;
	case EVENT_CLEAR:
		end_segment(writer);
		break;
	case EVENT_END:
		end_recording(writer, event->end_ns);
		break;
	case EVENT_FLUSH:
	case EVENT_FINISH:
		end_batch(writer);
		block_writer_flush(&writer->blocks);
		break;
	}
	end_batch_if_full(writer);
	return TAKE(writer->blocks.error);
}

static void writer_destroy(struct sink *sink)
{
	struct writer *writer = container_of(sink, struct writer, sink);

	clear_segment(writer);
	stack_writer_deinit(&writer->main_stacks);
	stack_writer_deinit(&writer->thread_stacks);
	heap_writer_deinit(&writer->heap);
	type_sequences_deinit(&writer->type_sequences);
	symbol_writer_deinit(&writer->symbols);
	block_writer_deinit(&writer->blocks);
	recording_destroy(writer->recording);
	free(writer->sequences);
	free(writer);
}

static struct writer *writer_create(const struct format_options *options,
				    enum compression_level compression_level)
{
	struct writer *writer = NEW(struct writer);

	writer->sink =
		(struct sink){.accept = writer_accept, .destroy = writer_destroy, .streams = true};
	block_writer_init(&writer->blocks, options->output, compression_level);
	writer->main = (struct table_writer){.profile = options->profile,
					     .blocks = &writer->blocks,
					     .sequence_id = MAIN_SEQUENCE};
	for (size_t i = 0; i < TABLE_COUNT; i++)
		writer->main.iids[i].is_dense = true;
	writer->main_stacks.symbols = writer->thread_stacks.symbols = &writer->symbols;
	writer->type_sequences.symbols = &writer->symbols;
	writer->type_sequences.first_sequence_id = MAIN_SEQUENCE + 1 + THREAD_SEQUENCES;
	writer->heap =
		(struct heap_writer){&writer->type_sequences, &writer->clocks, {options->profile}};
	writer->call_slices.tracks = &writer->tracks;
	writer->symbols.is_without_lines = options->is_without_lines;
	writer->symbols.tables = writer->tracks.tables = &writer->main;
	writer->wait_slices =
		(struct wait_slices){&writer->tracks, &writer->main_stacks, &writer->time_us};
	return writer;
}

static struct sink *perfetto_create(const struct format_options *options)
{
	return &writer_create(options, COMPRESSION_DEFAULT)->sink;
}

/* Each thread repeats the names and stacks, which leaves far more to compress. */
static struct sink *streaming_create(const struct format_options *options)
{
	struct writer *writer = writer_create(options, COMPRESSION_FASTEST);

	writer->sequences = alloc_zeroed(THREAD_SEQUENCES, sizeof(*writer->sequences));
	return &writer->sink;
}

const struct format perfetto_format = {
	.name = "perfetto",
	.extensions = (const char *const[]){".pftrace", ".perfetto-trace", nullptr},
	.open_hint = "with unspool report, or at https://ui.perfetto.dev",
	.is_binary = true,
	.stores_heap_blocks = true,
	.create_sink = perfetto_create,
};
REGISTER(format, perfetto_format);

static const struct format streaming_format = {
	.name = "perfetto-streaming",
	.open_hint = "with unspool report, or at https://ui.perfetto.dev",
	.is_binary = true,
	.stores_heap_blocks = true,
	.create_sink = streaming_create,
};
REGISTER(format, streaming_format);
