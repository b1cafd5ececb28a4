/* Android perfprofd's flat record: perf's events as quipper has them, symbols and system state. */
#include <linux/perf_event.h>
#include <math.h>

#include "format/fragment.h"
#include "format/perfprofd_layout.h"
#include "perfprofd.pb-c.h"
#include "source/bpf/sampled_event.h"

#define KERNEL_PID UINT32_MAX
#define SAMPLE_TYPE                                                              \
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | \
	 PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN)

/* A header states the size that its event would have in perf.data, less its name or chain. */
enum { WORD = 8, MMAP_SIZE = 8 * WORD, COMM_SIZE = 5 * WORD, SAMPLE_SIZE = 7 * WORD };

struct stack_state {
	uint32_t chain_length; /* 0 until the stack is first encoded */
	process_id mapped_in;  /* the last process whose mappings were checked for it, plus 1 */
	uint32_t first_file;   /* in files_of_stacks */
	uint32_t file_count;
	bool is_in_kernel;
};

struct perfprofd {
	const struct batch *batch;
	struct stream *stream;
	struct layout layout;
	uint32_t events_field;
	uint32_t sample_field;
	struct buffer sample;

	struct stack_state *stacks; /* by id */
	struct fragment_cache chains;
	VECTOR(uint64_t) chain;
	VECTOR(uint32_t) files_of_stacks;
	size_t encodings;
	size_t *last_encoding_of_file;
	struct intern_table mapped; /* a process id and a file */
	struct intern_table tids;
	VECTOR(uint32_t) tid_of_thread;	 /* ids in tids */
	VECTOR(thread_id) thread_of_tid; /* as the last comm event has it */
};

static Perfprofd__Header make_header(uint32_t type, bool is_kernel, size_t size)
{
	return (Perfprofd__Header){MESSAGE(perfprofd__header), .type = type,
				   .misc = is_kernel ? PERF_RECORD_MISC_KERNEL :
						       PERF_RECORD_MISC_USER,
				   .size = roundup(size, WORD)};
}

#define WRITE_ENTRY(writer, field, entry) \
	fragment_write((writer)->stream,  \
		       FRAGMENT_WITH(Perfprofd__Record, perfprofd__record, field, entry))

static void write_mmap(struct perfprofd *writer, const struct layout_file *file, uint32_t pid)
{
	const struct dictionary *dictionary = &writer->layout.dictionary;
	char *path = dictionary_get_text(dictionary, file->path);
	Perfprofd__Header header =
		make_header(PERF_RECORD_MMAP, file->is_kernel, MMAP_SIZE + strlen(path) + 1);
	Perfprofd__Mmap mapping = {
		MESSAGE(perfprofd__mmap),
		.pid = file->is_kernel ? KERNEL_PID : pid,
		.tid = file->is_kernel ? 0 : pid,
		.start = file->start,
		.len = file->size,
		.pgoff = file->file_offset,
		.filename = path,
		.filename_md5_prefix = compute_md5_prefix(path),
		.build_id = file->build_id ? dictionary_get_text(dictionary, file->build_id_text) :
					     nullptr,
	};
	Perfprofd__Event event = {MESSAGE(perfprofd__event), .header = &header,
				  .mmap_event = &mapping};

	WRITE_ENTRY(writer, events, &event);
}

static void write_comm(struct perfprofd *writer, uint32_t pid, uint32_t tid, string_id name,
		       uint64_t time_ns)
{
	struct dictionary *dictionary = &writer->layout.dictionary;
	char *text = dictionary_get_text(dictionary, dictionary_add_string(dictionary, name));
	Perfprofd__Header header =
		make_header(PERF_RECORD_COMM, false, COMM_SIZE + strlen(text) + 1);
	Perfprofd__SampleInfo info = {MESSAGE(perfprofd__sample_info), .pid = pid, .tid = tid,
				      .sample_time_ns = time_ns};
	Perfprofd__Comm comm = {MESSAGE(perfprofd__comm),
				.pid = pid,
				.tid = tid,
				.comm = text,
				.comm_md5_prefix = compute_md5_prefix(text),
				.sample_info = &info};
	Perfprofd__Event event = {MESSAGE(perfprofd__event), .header = &header,
				  .comm_event = &comm};

	WRITE_ENTRY(writer, events, &event);
}

/* Writes a comm event if the thread is new, or has another name than at its last sample. */
static void update_thread_name(struct perfprofd *writer, thread_id id, uint64_t time_ns)
{
	const struct thread *thread = profile_get_thread(writer->batch->profile, id);
	uint32_t *tid = vector_get_or_extend(&writer->tid_of_thread, id);

	if (!*tid)
		*tid = intern_add(&writer->tids, &thread->tid, sizeof(thread->tid));

	thread_id *named = vector_get_or_extend(&writer->thread_of_tid, *tid);

	if (*named == id)
		return;
	write_comm(writer, profile_get_process(writer->batch->profile, thread->process)->pid,
		   thread->tid, thread->name, *named ? time_ns : 0);
	*named = id;
}

/* Encodes a Sample's ip and callchain, and records the files that they refer to. */
static void encode_stack(struct perfprofd *writer, stack_id id, struct buffer *out)
{
	struct layout *layout = &writer->layout;
	struct stack_state *state = &writer->stacks[id];
	Perfprofd__Sample sample = {MESSAGE(perfprofd__sample), .has_ip = true};
	uint32_t *locations;
	size_t depth = dictionary_add_stack(&layout->dictionary, id, &locations);
	uint64_t context = 0;

	writer->chain.count = 0;
	state->first_file = writer->files_of_stacks.count;
	writer->encodings++;
	for (size_t i = 0; i < depth; i++) {
		const struct layout_slot *slot = &layout->slots.items[locations[i] - 1];
		uint64_t required_context = layout->files.items[slot->file].is_kernel ?
						    PERF_CONTEXT_KERNEL :
						    PERF_CONTEXT_USER;

		if (context != required_context)
			vector_push(&writer->chain, required_context);
		context = required_context;
		vector_push(&writer->chain, slot->address);
		if (writer->last_encoding_of_file[slot->file] != writer->encodings)
			vector_push(&writer->files_of_stacks, slot->file);
		writer->last_encoding_of_file[slot->file] = writer->encodings;
	}
	state->file_count = writer->files_of_stacks.count - state->first_file;
	state->chain_length = writer->chain.count;
	state->is_in_kernel = writer->chain.items[0] == PERF_CONTEXT_KERNEL;
	sample.ip = writer->chain.items[1];
	sample.n_callchain = writer->chain.count;
	sample.callchain = writer->chain.items;
	message_append(out, &sample.base);
}

/* A chain is cached from its second use, since most stacks of a large profile are used once. */
static void append_chain(struct perfprofd *writer, stack_id id, struct buffer *out)
{
	if (!writer->stacks[id].chain_length) {
		encode_stack(writer, id, out);
		return;
	}
	if (!fragment_cache_has(&writer->chains, id)) {
		encode_stack(writer, id, &writer->chains.bytes);
		fragment_cache_commit(&writer->chains, id);
	}

	struct fragment chain = fragment_cache_get(&writer->chains, id);

	buffer_append(out, chain.data, chain.size);
}

/* Starts at the root, since readers treat a process's first mapping as its executable. */
static void map_files(struct perfprofd *writer, struct stack_state *stack, process_id process)
{
	for (size_t i = stack->file_count; i--;) {
		uint32_t index = writer->files_of_stacks.items[stack->first_file + i];
		const struct layout_file *file = &writer->layout.files.items[index];
		uint32_t key[] = {file->is_kernel ? 0 : process, index};
		uint32_t previous_count = intern_get_count(&writer->mapped);

		if (intern_add(&writer->mapped, key, sizeof(key)) > previous_count)
			write_mmap(writer, file,
				   profile_get_process(writer->batch->profile, process)->pid);
	}
	stack->mapped_in = process + 1;
}

static void write_sample(struct perfprofd *writer, const struct batch_sample *entry,
			 struct buffer *scratch)
{
	const struct batch *batch = writer->batch;
	const struct thread *thread = profile_get_thread(batch->profile, entry->thread);
	struct stack_state *stack = &writer->stacks[entry->stack];
	uint64_t time_ns =
		batch->sample_aggregator.recording->start_ns + batch_get_time_ns(batch, entry);

	append_chain(writer, entry->stack, &writer->sample);
	update_thread_name(writer, entry->thread, time_ns);
	if (stack->mapped_in != thread->process + 1)
		map_files(writer, stack, thread->process);

	Perfprofd__Header header = make_header(PERF_RECORD_SAMPLE, stack->is_in_kernel,
					       SAMPLE_SIZE + stack->chain_length * WORD);
	Perfprofd__Event event = {MESSAGE(perfprofd__event), .header = &header};
	Perfprofd__Sample sample = {
		MESSAGE(perfprofd__sample),
		.has_pid = true,
		.pid = profile_get_process(batch->profile, thread->process)->pid,
		.has_tid = true,
		.tid = thread->tid,
		.has_sample_time_ns = true,
		.sample_time_ns = time_ns,
		.has_period = true,
		.period = entry->weight,
		.has_cpu = entry->cpu != UINT16_MAX,
		.cpu = entry->cpu,
	};

	message_append(scratch, &event.base);
	message_append(&writer->sample, &sample.base);
	fragment_move_to_field(scratch, writer->sample_field, &writer->sample);
	fragment_write_field(writer->stream, writer->events_field, scratch);
}

/* A trace has only the event's name, and each kernel numbers its tracepoints in its own way. */
static void set_event_numbers(Perfprofd__Attr *attr, const char *name)
{
	struct sampled_event event = {.type = PERF_TYPE_TRACEPOINT};
	bool is_tracepoint = strchr(name, ':');
	struct error *lookup_error = is_tracepoint ? nullptr : sampled_event_find(name, &event);

	attr->has_type = !lookup_error;
	attr->type = event.type;
	attr->has_config = !lookup_error && !is_tracepoint;
	attr->config = event.config;
	error_destroy(lookup_error);
}

static void write_event_type(struct perfprofd *writer)
{
	const struct batch *batch = writer->batch;
	const struct recording *recording = batch->sample_aggregator.recording;
	struct dictionary *dictionary = &writer->layout.dictionary;
	bool is_event = batch_measures_event(batch);
	bool has_event_rate = measures_overlap(measure_get_scope(recording, batch->measure),
					       recording_get_event_measure(recording));
	const char *raw_name =
		is_event ? recording->event_name : measure_get_name(recording, batch->measure);
	char *name = dictionary_get_text(dictionary, dictionary_add_text(dictionary, raw_name));
	Perfprofd__Attr attr = {
		MESSAGE(perfprofd__attr),
		.size = PERF_ATTR_SIZE_VER3,
		.has_sample_period = has_event_rate && !recording->frequency,
		.sample_period = recording->period,
		.has_sample_freq = has_event_rate && recording->frequency,
		.sample_freq = recording->frequency,
		.freq = has_event_rate && recording->frequency,
		.sample_type = SAMPLE_TYPE,
		.sample_id_all = true,
	};
	Perfprofd__FileAttr file_attr = {MESSAGE(perfprofd__file_attr), .attr = &attr};
	Perfprofd__EventType type = {MESSAGE(perfprofd__event_type), .name = name,
				     .name_md5_prefix = compute_md5_prefix(name)};

	if (is_event || batch_get_unit(batch) == UNIT_NANOSECONDS)
		set_event_numbers(&attr, is_event ? name : CPU_CLOCK_EVENT.name);
	WRITE_ENTRY(writer, file_attrs, &file_attr);
	WRITE_ENTRY(writer, event_types, &type);
}

static void write_build_ids(struct perfprofd *writer)
{
	const struct profile *profile = writer->batch->profile;

	vector_for_each(file, &writer->layout.files) {
		char *path = dictionary_get_text(&writer->layout.dictionary, file->path);
		Perfprofd__BuildId build_id = {
			MESSAGE(perfprofd__build_id),
			.misc = PERF_RECORD_MISC_USER,
			.pid = KERNEL_PID, /* perf's pid for the host */
			.build_id_hash = {profile_get_string_size(profile, file->build_id),
					  (uint8_t *)profile_get_string(profile, file->build_id)},
			.filename = path,
			.filename_md5_prefix = compute_md5_prefix(path),
		};

		if (file->build_id)
			WRITE_ENTRY(writer, build_ids, &build_id);
	}
}

static void write_symbol_info(struct perfprofd *writer, const struct layout_file *file,
			      struct buffer *symbols)
{
	char *path = dictionary_get_text(&writer->layout.dictionary, file->path);
	Perfprofd__SymbolInfo info = {
		MESSAGE(perfprofd__symbol_info), .filename = path,
		.has_filename_md5_prefix = true, .filename_md5_prefix = compute_md5_prefix(path),
		.has_min_vaddr = true,		 .min_vaddr = file->lowest_elf_address,
	};

	message_append(symbols, &info.base);
	fragment_write_field(
		writer->stream,
		fragment_get_field_number(&perfprofd__record__descriptor, "symbol_info"), symbols);
}

static void write_symbols(struct perfprofd *writer, struct buffer *scratch)
{
	const struct layout *layout = &writer->layout;

	vector_for_each(entry, &layout->symbols) {
		char *name = dictionary_get_text(&layout->dictionary, entry->name);
		Perfprofd__Symbol symbol = {MESSAGE(perfprofd__symbol), .name = name,
					    .name_md5_prefix = compute_md5_prefix(name),
					    .addr = entry->lowest,
					    .size = entry->highest - entry->lowest + 1};

		message_append(scratch, FRAGMENT_WITH(Perfprofd__SymbolInfo, perfprofd__symbol_info,
						      symbols, &symbol));
		if (entry + 1 == layout->symbols.items + layout->symbols.count ||
		    entry[1].file != entry->file)
			write_symbol_info(writer, &layout->files.items[entry->file], scratch);
	}
}

/* Sets an optional field to the scaled mean of its readings, if there were any. */
static void set_mean(const struct sample_aggregator *sample_aggregator, enum system_measure measure,
		     double scale, protobuf_c_boolean *has_field, int32_t *field)
{
	*has_field = sample_aggregator->system[measure].count > 0;
	if (*has_field)
		*field = lround(scale * sample_aggregator->system[measure].sum /
				sample_aggregator->system[measure].count);
}

static void write_system(const struct sample_aggregator *sample_aggregator, struct stream *stream)
{
	Perfprofd__Record record = {
		MESSAGE(perfprofd__record),
		.has_timestamp_sec = true,
		.timestamp_sec = sample_aggregator->recording->start_realtime_ns / NS_PER_SECOND,
		.has_id = true,
		.id = sample_aggregator->recording->start_realtime_ns,
	};

	set_mean(sample_aggregator, SYSTEM_DISPLAY_ON, 1, &record.has_display_on,
		 &record.display_on);
	set_mean(sample_aggregator, SYSTEM_LOAD_AVERAGE, 100, &record.has_sys_load_average,
		 &record.sys_load_average);
	set_mean(sample_aggregator, SYSTEM_CAMERA_ACTIVE, 1, &record.has_camera_active,
		 &record.camera_active);
	set_mean(sample_aggregator, SYSTEM_BOOTING, 1, &record.has_booting, &record.booting);
	set_mean(sample_aggregator, SYSTEM_ON_MAINS, 1, &record.has_on_charger, &record.on_charger);
	set_mean(sample_aggregator, SYSTEM_CPU_UTILIZATION, 1, &record.has_cpu_utilization,
		 &record.cpu_utilization);
	fragment_write(stream, &record.base);
}

static struct error *perfprofd_write(struct batch *batch, struct stream *stream)
{
	scoped(buffer) struct buffer scratch = {0};
	struct perfprofd writer = {
		.batch = batch,
		.stream = stream,
		.events_field = fragment_get_field_number(&perfprofd__record__descriptor, "events"),
		.sample_field =
			fragment_get_field_number(&perfprofd__event__descriptor, "sample_event"),
		.stacks = alloc_zeroed(intern_get_count(&batch->profile->stacks) + 1,
				       sizeof(struct stack_state)),
	};

	layout_init(&writer.layout, batch);
	writer.last_encoding_of_file = alloc_zeroed(writer.layout.files.count, sizeof(size_t));
	write_event_type(&writer);
	vector_for_each(sample, &batch->samples)
		write_sample(&writer, sample, &scratch);
	write_build_ids(&writer);
	write_symbols(&writer, &scratch);
	write_system(&batch->sample_aggregator, stream);

	layout_deinit(&writer.layout);
	buffer_release(&writer.sample);
	free(writer.stacks);
	fragment_cache_deinit(&writer.chains);
	free(writer.chain.items);
	free(writer.files_of_stacks.items);
	free(writer.last_encoding_of_file);
	intern_table_release(&writer.mapped);
	intern_table_release(&writer.tids);
	free(writer.tid_of_thread.items);
	free(writer.thread_of_tid.items);
	return nullptr;
}

static struct sink *perfprofd_create(const struct format_options *options)
{
	return batch_create_sink(
		(struct batch_format){.write = perfprofd_write, .has_timeline = true}, options);
}

static const struct format perfprofd_format = {
	.name = "perfprofd",
	.open_hint = "with protoc --decode=quipper.PerfDataProto",
	.is_binary = true,
	.create_sink = perfprofd_create,
};
REGISTER(format, perfprofd_format);
