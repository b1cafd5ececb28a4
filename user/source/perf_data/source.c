#include "source/perf_data/source.h"

#include "base/clock.h"

/* A batch is unwound again for each file that it waits for, so it is small. */
constexpr size_t BATCH_RECORD_COUNT = 256;
constexpr uint16_t MISC_DROPPED_BY_FILTER = 1 << 15;
constexpr uint64_t MAX_TIME_NS = INT64_MAX / 2;

static uint64_t get_record_time(const struct perf_source *perf, const struct perf_sample *sample)
{
	const struct perf_event_attr *attributes = &sample->event->attributes;

	/* Without times on all records, the order of the file is kept. */
	if (!(attributes->sample_type & PERF_SAMPLE_TIME) || sample->time_ns > MAX_TIME_NS)
		return perf->queue.latest_ns;
	return sample->time_ns;
}

static void queue_sample(struct perf_source *perf, struct perf_sample *sample)
{
	struct queued_record queued = {.type = PERF_RECORD_SAMPLE};

	if (!sample->event || sample->event->type_index < 0) {
		perf->ignored_sample_count++;
		return;
	}
	sample->period = MIN(sample->period, MAX_PERF_WEIGHT);
	if (sample->event->type_index == SAMPLE_TYPE_EVENT) {
		perf->first_type_total.count++;
		perf->first_type_total.weight += sample->period;
	}
	queued.time_ns = get_record_time(perf, sample);
	queued.cookie = perf_sample_get_deferral_cookie(sample);
	queued.data = perf_sample_convert(sample, perf->machine, &queued.size);
	record_queue_push(&perf->queue, queued);
}

/* In a group ({a,b}:S), the leader's sample has each member's running total. */
static void queue_group_samples(struct perf_source *perf, const struct perf_sample *leader)
{
	for (struct reader counters = leader->counters; reader_get_remaining(&counters);) {
		struct reader counter = reader_read_slice(&counters, leader->counter_size);
		uint64_t value = reader_read_u64(&counter);
		uint64_t key[] = {reader_read_u64(&counter),
				  leader->event->attributes.inherit ? leader->tid : 0};
		uint64_t *previous = vector_get_or_extend(
			&perf->counter_values, intern_add(&perf->counter_ids, key, sizeof(key)));
		const struct perf_event *member =
			perf_header_find_event(&perf->file.header, key[0]);
		/* The sample has the leader's layout. */
		struct perf_event event = *leader->event;
		struct perf_sample sample = *leader;

		event.type_index = member ? member->type_index : -1;
		sample.event = &event;
		sample.period = value - (value >= *previous ? *previous : 0);
		*previous = value;
		if (sample.period)
			queue_sample(perf, &sample);
	}
}

static bool count_losses(struct perf_source *perf, struct perf_record record)
{
	struct perf_sample trailer;

	perf_sample_parse_trailer(&perf->file.header, &record, &trailer);
	if (record.type == PERF_RECORD_LOST)
		reader_read_u64(&record.body); /* the event's id */

	uint64_t count = reader_read_u64(&record.body);
	bool is_final = record.type == PERF_RECORD_LOST_SAMPLES && !trailer.time_ns;

	if (!(record.misc & MISC_DROPPED_BY_FILTER))
		*(is_final ? &perf->final_loss_count : &perf->reported_loss_count) +=
			MIN(count, UINT32_MAX);
	return !record.body.failed;
}

/* Returns false if the record is malformed. */
static bool queue_record(struct perf_source *perf, const struct perf_record *record)
{
	size_t size = reader_get_remaining(&record->body);
	struct perf_sample sample;

	if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES)
		return count_losses(perf, *record);
	if (record->type == PERF_RECORD_SAMPLE) {
		if (!perf_sample_parse(&perf->file.header, record, &sample))
			return false;
		if (sample.counter_size)
			queue_group_samples(perf, &sample);
		else
			queue_sample(perf, &sample);
		return true;
	}
	if (!perf_translator_uses_type(record->type))
		return true;
	if (!perf_translator_is_valid(record->type, record->body))
		return false;
	perf_sample_parse_trailer(&perf->file.header, record, &sample);
	if (!sample.event->attributes.sample_id_all)
		sample.time_ns = perf->queue.latest_ns;
	record_queue_push(&perf->queue,
			  (struct queued_record){.time_ns = get_record_time(perf, &sample),
						 .type = record->type,
						 .misc = record->misc,
						 .tid = sample.tid,
						 .data = alloc_copy(record->body.at, size),
						 .size = size});
	return true;
}

[[nodiscard]] static struct error *apply_record(struct perf_source *perf,
						const struct perf_record *record)
{
	if (!record->type) {
		perf->is_file_read = true;
		record_queue_close(&perf->queue);
	} else if (record->type == PERF_FINISHED_ROUND) {
		record_queue_end_round(&perf->queue);
	} else if (!queue_record(perf, record)) {
		return error_create_corrupt(
			record->offset, "a record of type %u is too short at %zu bytes",
			record->type,
			reader_get_remaining(&record->body) + sizeof(struct perf_event_header));
	}
	return nullptr;
}

[[nodiscard]] static struct error *fill_queue(struct perf_source *perf)
{
	struct perf_record record;

	while (!perf->is_file_read && !record_queue_can_pop(&perf->queue))
		TRY(perf_file_read_record(&perf->file, &record) ?: apply_record(perf, &record));
	return nullptr;
}

static void discard_output(struct perf_source *perf)
{
	vector_for_each(entry, &perf->translator.output)
		free(entry->record);
	perf->translator.output.count = perf->output_index = 0;
}

static struct error *begin_batch(struct record_source *source)
{
	struct perf_source *perf = container_of(source, struct perf_source, source);

	discard_output(perf);
	for (size_t i = 0; i < BATCH_RECORD_COUNT; i++) {
		TRY(fill_queue(perf));
		if (!record_queue_can_pop(&perf->queue))
			break;

		struct queued_record record = record_queue_pop(&perf->queue);

		perf_translator_add(&perf->translator, record);
		/* Later records must not name the kernel code of the samples before this one. */
		if (record.type == PERF_RECORD_KSYMBOL && perf->translator.output.count)
			break;
	}
	if (!perf_source_has_batch(perf))
		perf_translator_finish(&perf->translator);
	source->watermark_ns = perf->translator.time_ns;
	return nullptr;
}

static const struct record_header *next_record(struct record_source *source, size_t *sample_size)
{
	struct perf_source *perf = container_of(source, struct perf_source, source);

	if (perf->output_index == perf->translator.output.count) {
		perf_translator_remove_freed_code(&perf->translator);
		return nullptr;
	}

	const struct translated_record *entry =
		&perf->translator.output.items[perf->output_index++];

	*sample_size = entry->size;
	return entry->record;
}

/* The kernel does not say which records it dropped, so all count as samples of the first event. */
static struct loss_count get_loss_total(struct record_source *source, uint32_t cpu, bool is_wait)
{
	const struct perf_source *perf = container_of(source, struct perf_source, source);
	uint64_t count = is_wait ? 0 : MAX(perf->reported_loss_count, perf->final_loss_count);
	uint64_t mean_weight = perf->first_type_total.weight / MAX(perf->first_type_total.count, 1);

	return (struct loss_count){
		.count = count, .weight = MIN((unsigned __int128)count * mean_weight, INT64_MAX)};
}

bool perf_source_has_batch(const struct perf_source *perf)
{
	return !perf->is_file_read || perf->queue.heap.count;
}

static enum perf_machine detect_machine(const struct perf_header *header)
{
	constexpr uint64_t ARM64_REGISTERS = (UINT64_C(1) << SAMPLED_REGISTER_COUNT) - 1;
	const char *name = header->machine;

	if (strcmp(name, "aarch64") == 0 || strcmp(name, "arm64") == 0)
		return PERF_MACHINE_ARM64;
	if (*name)
		return strstr(name, "86") ? PERF_MACHINE_X86 : PERF_MACHINE_OTHER;
	vector_for_each(event, &header->events)
		if ((event->attributes.sample_regs_user & ARM64_REGISTERS) == ARM64_REGISTERS)
			return PERF_MACHINE_ARM64;
	return PERF_MACHINE_X86;
}

[[nodiscard]] static struct error *describe_events(struct perf_source *perf)
{
	struct perf_header *header = &perf->file.header;
	struct recording *recording = &perf->recording;

	TRY(perf_header_select_types(header, &recording->types, &recording->event_name));
	recording->host_name = header->host_name;
	recording->kernel_release = header->kernel_release;
	recording->machine = header->machine;
	recording->cpu_count = header->cpu_count;
	perf->machine = detect_machine(header);
	perf->source.arch = perf->machine == PERF_MACHINE_ARM64 ? UNWIND_ARM64 : UNWIND_X86_64;
	perf->binaries.has_own_machine =
		perf->machine != PERF_MACHINE_OTHER && perf->source.arch == HOST_UNWIND_ARCH;
	vector_for_each(event, &header->events) {
		const struct perf_event_attr *attributes = &event->attributes;

		if (event->type_index != SAMPLE_TYPE_EVENT)
			continue;
		perf->has_call_graphs = attributes->sample_type & PERF_SAMPLE_CALLCHAIN;
		if (!attributes->freq)
			recording->period = MIN(attributes->sample_period, MAX_PERF_WEIGHT);
		else if ((recording->frequency = attributes->sample_freq) &&
			 recording_has_cpu_time(recording))
			recording->period = NS_PER_SECOND / recording->frequency;
	}
	return nullptr;
}

/*
 * By default perf's clock counts from boot, and the file has no date. This boot's offset is right
 * for a recording made since, and too large for an earlier one.
 */
static void describe_times(struct perf_source *perf)
{
	const struct perf_header *header = &perf->file.header;
	struct perf_binaries *binaries = &perf->binaries;
	uint64_t start_ns = perf->queue.latest_ns ?: 1;
	uint64_t offset_ns = header->realtime_offset_ns;

	vector_for_each(record, &perf->queue.heap)
		start_ns = MIN(start_ns, record->time_ns ?: UINT64_MAX);
	binaries->start_ns = start_ns;
	binaries->end_ns = MIN(header->last_sample_ns, MAX_TIME_NS);
	binaries->realtime_offset_ns =
		offset_ns ?: clock_read(CLOCK_REALTIME) - clock_read(CLOCK_MONOTONIC);
	/* NTP does not adjust perf's clock, and adjusts the others by at most 1 in 2,000. */
	binaries->clock_error_ns = NS_PER_SECOND / 10 + (offset_ns ? 0 : start_ns / 2000);
	if (!offset_ns && perf->file.modified_ns) {
		offset_ns = perf->file.modified_ns - MAX(binaries->end_ns, start_ns);
		if ((int64_t)offset_ns < (int64_t)binaries->realtime_offset_ns) {
			binaries->realtime_offset_ns = offset_ns;
			binaries->clock_error_ns = NS_PER_SECOND / 10;
		}
	}
	perf->translator.time_ns = start_ns;
	perf->recording.start_ns = perf->recording.start_monotonic_ns = start_ns;
	if (offset_ns && start_ns + offset_ns <= MAX_TIME_NS)
		perf->recording.start_realtime_ns = start_ns + offset_ns;
}

static void list_directories(struct perf_source *perf, const struct debug_search *search)
{
	const char *cache = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");

	for (size_t i = 0; i < search->directory_count; i++)
		vector_push(&perf->directories, search->directories[i]);
	perf->cache_directory = cache ? alloc_string(cache) : alloc_printf("%s/.debug", home ?: "");
	vector_push(&perf->directories, perf->cache_directory);
	perf->search = (struct debug_search){perf->directories.items, perf->directories.count};
}

struct error *perf_source_create(struct input_stream *stream, const struct debug_search *search,
				 struct perf_source **out)
{
	scoped(perf_source) struct perf_source *perf = NEW(struct perf_source);
	struct perf_record first;

	perf->source = (struct record_source){.begin_batch = begin_batch,
					      .next_record = next_record,
					      .can_block = true,
					      .process_access = &perf->binaries.access,
					      .kernel_namer = &perf->kernel.namer,
					      .get_loss_total = get_loss_total,
					      .cpu_count = 1};
	list_directories(perf, search);
	kernel_symbols_init(&perf->kernel, &perf->search);
	perf->binaries = (struct perf_binaries){
		.search = &perf->search, .user_search = *search, .kernel = &perf->kernel};
	perf_binaries_init(&perf->binaries);
	perf->translator =
		(struct perf_translator){.header = &perf->file.header, .kernel = &perf->kernel};
	TRY(perf_file_open(&perf->file, stream));
	/* In pipe mode, the header is complete once the kernel's records begin. */
	TRY(perf_file_read_record(&perf->file, &first));
	TRY(describe_events(perf));
	TRY(apply_record(perf, &first));
	TRY(fill_queue(perf));
	describe_times(perf);
	*out = TAKE(perf);
	return nullptr;
}

void perf_source_destroy(struct perf_source *perf)
{
	if (!perf)
		return;
	perf_translator_deinit(&perf->translator);
	record_queue_deinit(&perf->queue);
	perf_file_deinit(&perf->file);
	perf_binaries_deinit(&perf->binaries);
	kernel_symbols_deinit(&perf->kernel);
	intern_table_release(&perf->counter_ids);
	vector_deinit(&perf->counter_values);
	vector_deinit(&perf->directories);
	free(perf->cache_directory);
	free(perf);
}
