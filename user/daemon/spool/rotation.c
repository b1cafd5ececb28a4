#include "daemon/spool/rotation.h"

#include "base/clock.h"
#include "format/format.h"
#include "profile/live_blocks.h"

/* A file ends at max_size / MIN_FILE_COUNT bytes, so that one deletion preserves most data. */
enum { MIN_FILE_COUNT = 4 };

struct open_file {
	struct interval interval;
	struct spool_file file;
	struct sink *writer;
};

struct rotation {
	struct sink sink;
	struct rotation_options options;
	struct recording *recording;
	/* Oldest first. From EVENT_BEGIN to EVENT_END there is at least one. */
	VECTOR(struct open_file) files;
	uint64_t latest_ns; /* the latest time of any event */
	/* The latest reading of each measure, repeated in each new file; time_ns is 0 if none. */
	struct system_reading readings[SYSTEM_MEASURE_COUNT];
	struct live_blocks blocks; /* repeated in each new file */
};

static struct open_file *get_newest_file(const struct rotation *rotation)
{
	return &rotation->files.items[rotation->files.count - 1];
}

/* Boundaries are aligned to microseconds, so that a rounded sample time stays in its file. */
static uint64_t get_next_boundary(uint64_t time_ns)
{
	return (time_ns / NS_PER_US + 1) * NS_PER_US;
}

/* Returns the first interval boundary after time_ns, so one file spans a system suspend. */
static uint64_t compute_end_time(const struct rotation *rotation, uint64_t start_ns,
				 uint64_t time_ns)
{
	const struct rotation_options *options = &rotation->options;
	uint64_t intervals = (time_ns - start_ns) / options->interval_ns + 1;
	uint64_t end_ns = get_next_boundary(start_ns + intervals * options->interval_ns - 1);

	if (options->duration_ns && end_ns >= rotation->recording->start_ns + options->duration_ns)
		return UINT64_MAX;
	return end_ns;
}

/* Rereads the other clocks: CLOCK_REALTIME can be set, and CLOCK_MONOTONIC stops in suspend. */
static struct recording make_file_recording(const struct rotation *rotation, uint64_t start_ns)
{
	struct recording recording = *rotation->recording;
	uint64_t age_ns = clock_get_time_ns() - start_ns;
	uint64_t monotonic_ns = clock_read_host_monotonic();

	recording.start_ns = start_ns;
	recording.start_realtime_ns = clock_read(CLOCK_REALTIME) - age_ns;
	recording.start_monotonic_ns = monotonic_ns - MIN(age_ns, monotonic_ns);
	return recording;
}

/* Omits CPU utilization, which describes the interval before the reading. */
static struct error *repeat_readings(struct rotation *rotation, struct open_file *file)
{
	for (size_t i = 0; i < SYSTEM_MEASURE_COUNT; i++) {
		struct event event = {EVENT_SYSTEM, .system = rotation->readings[i]};

		if (!event.system.time_ns || i == SYSTEM_CPU_UTILIZATION)
			continue;
		event.system.time_ns = file->interval.start_ns;
		TRY(sink_send(file->writer, &event));
	}
	return nullptr;
}

static uint8_t get_repeated_block_type(const struct rotation *rotation)
{
	return heap_find_first_type(&rotation->recording->types) + HEAP_INUSE_SPACE;
}

/* Opens a file that starts at start_ns and ends after time_ns. */
static struct error *begin_file(struct rotation *rotation, uint64_t start_ns, uint64_t time_ns)
{
	struct recording recording = make_file_recording(rotation, start_ns);
	struct open_file *file = vector_get_or_extend(&rotation->files, rotation->files.count);
	const struct format *format;

	file->file.fd = -1;
	TRY(spool_begin_file(rotation->options.spool, recording.start_realtime_ns, &file->file));
	file->interval = (struct interval){file->file.timestamp, start_ns,
					   compute_end_time(rotation, start_ns, time_ns)};
	TRY(format_select("perfetto", "", &format));
	TRY(format_create_sink(
		format, &(struct format_options){rotation->options.profile, file->file.output},
		&file->writer));
	TRY(sink_send(file->writer, &(struct event){EVENT_BEGIN, .begin = &recording}));
	TRY(live_blocks_send(&rotation->blocks, get_repeated_block_type(rotation), file->writer));
	return repeat_readings(rotation, file);
}

static struct error *ensure_file_for_time(struct rotation *rotation, uint64_t time_ns)
{
	uint64_t covered_ns = get_newest_file(rotation)->interval.end_ns;

	rotation->latest_ns = MAX(rotation->latest_ns, time_ns);
	return time_ns < covered_ns ? nullptr : begin_file(rotation, covered_ns, time_ns);
}

/* A time_ns before all open files, such as the start of a long wait, selects the oldest. */
static struct error *find_file(struct rotation *rotation, uint64_t time_ns, struct open_file **out)
{
	TRY(ensure_file_for_time(rotation, time_ns));
	*out = get_newest_file(rotation);
	while (*out != rotation->files.items && time_ns < (*out)->interval.start_ns)
		--*out;
	return nullptr;
}

static struct error *send_to_file(struct open_file *file, const struct event *event)
{
	if (event->kind == EVENT_SAMPLE) {
		file->interval.samples++;
		file->interval.truncated += stack_status_is_truncated(event->sample.status);
	} else if (event->kind == EVENT_LOSS) {
		file->interval.lost += event->loss.count;
	}
	return sink_send(file->writer, event);
}

static struct error *send_by_time(struct rotation *rotation, const struct event *event,
				  uint64_t time_ns)
{
	struct open_file *file;

	TRY(find_file(rotation, time_ns, &file));
	return send_to_file(file, event);
}

/* For a heap block or its change. The files that began after `time_ns` have yet to learn of it. */
static struct error *send_heap_event(struct rotation *rotation, struct event event,
				     uint64_t time_ns)
{
	struct open_file *file;

	TRY(find_file(rotation, time_ns, &file));
	TRY(send_to_file(file, &event));
	if (event.kind == EVENT_HEAP) {
		live_blocks_change(&rotation->blocks, &event.heap, nullptr);
	} else {
		live_blocks_add(&rotation->blocks, &event.sample);
		event.sample.type = get_repeated_block_type(rotation);
	}
	while (file != get_newest_file(rotation))
		TRY(sink_send((++file)->writer, &event));
	return nullptr;
}

/* Splits a pause or a wait at file boundaries. */
static struct error *send_time_range(struct rotation *rotation, struct event event,
				     uint64_t start_ns, uint64_t end_ns)
{
	do {
		struct open_file *file;

		TRY(find_file(rotation, start_ns, &file));

		uint64_t until_ns = MIN(end_ns, file->interval.end_ns);

		if (event.kind == EVENT_PAUSE) {
			event.pause = (struct pause){start_ns, until_ns};
		} else {
			event.sample.time_ns = start_ns;
			event.sample.weight = until_ns - start_ns;
		}
		TRY(send_to_file(file, &event));
		rotation->latest_ns = MAX(rotation->latest_ns, until_ns);
		start_ns = until_ns;
	} while (start_ns < end_ns);
	return nullptr;
}

static struct error *send_to_all_files(struct rotation *rotation, const struct event *event)
{
	vector_for_each(file, &rotation->files)
		TRY(sink_send(file->writer, event));
	return nullptr;
}

static void release_oldest_file(struct rotation *rotation)
{
	struct open_file *file = rotation->files.items;

	sink_destroy(file->writer);
	spool_file_release(&file->file);
	memmove(file, file + 1, --rotation->files.count * sizeof(*file));
}

static struct error *complete_oldest_file(struct rotation *rotation)
{
	const struct rotation_options *options = &rotation->options;
	struct open_file *file = rotation->files.items;
	struct interval interval = file->interval;

	TRY(sink_send(file->writer, &(struct event){EVENT_END, .end_ns = interval.end_ns}));
	TRY(sink_signal(file->writer, EVENT_FINISH));
	TRY(spool_complete_file(options->spool, &file->file));
	interval.size = output_get_size(file->file.output);
	release_oldest_file(rotation);
	spool_trim(options->spool, 0);
	options->on_complete(&interval, options->context);
	return nullptr;
}

void rotation_end_file(struct sink *sink, uint64_t time_ns)
{
	struct interval *newest =
		&get_newest_file(container_of(sink, struct rotation, sink))->interval;

	newest->end_ns = MIN(newest->end_ns, get_next_boundary(MAX(time_ns, newest->start_ns)));
}

static void enforce_size_limit(struct rotation *rotation)
{
	struct spool *spool = rotation->options.spool;
	uint64_t max_file_size = spool->options.max_size / MIN_FILE_COUNT;
	uint64_t partial_size = 0;

	vector_for_each(file, &rotation->files)
		partial_size += output_get_size(file->file.output);
	spool_trim(spool, partial_size);
	if (max_file_size &&
	    output_get_size(get_newest_file(rotation)->file.output) >= max_file_size)
		rotation_end_file(&rotation->sink, rotation->latest_ns);
}

static struct error *flush_files(struct rotation *rotation, const struct event *event)
{
	uint64_t watermark_ns = event->flushed_until_ns;
	uint64_t close_before_ns =
		watermark_ns - MIN(watermark_ns, rotation->options.close_delay_ns);

	TRY(ensure_file_for_time(rotation, watermark_ns));
	while (rotation->files.count > 1 &&
	       rotation->files.items->interval.end_ns <= close_before_ns)
		TRY(complete_oldest_file(rotation));
	TRY(send_to_all_files(rotation, event));
	enforce_size_limit(rotation);
	return nullptr;
}

static struct error *end_recording(struct rotation *rotation, uint64_t end_ns)
{
	TRY(ensure_file_for_time(rotation, end_ns - 1));

	struct interval *last = &get_newest_file(rotation)->interval;

	last->end_ns = MAX(end_ns, last->start_ns);
	while (rotation->files.count)
		TRY(complete_oldest_file(rotation));
	return nullptr;
}

static struct error *rotation_accept(struct sink *sink, const struct event *event)
{
	struct rotation *rotation = container_of(sink, struct rotation, sink);
	const struct sample *sample = &event->sample;

	switch (event->kind) {
	case EVENT_BEGIN:
		rotation->recording = recording_copy(event->begin);
		return begin_file(rotation, event->begin->start_ns, event->begin->start_ns);
	case EVENT_HEAP:
		return send_heap_event(rotation, *event, event->heap.time_ns);
	case EVENT_CLEAR:
		live_blocks_retain(&rotation->blocks);
		return send_to_all_files(rotation, event);
	case EVENT_SAMPLE:
		if (sample->block.id)
			return send_heap_event(rotation, *event, sample->time_ns);
		if (!sample_is_interval(rotation->recording, sample))
			return send_by_time(rotation, event, sample->time_ns);
		return send_time_range(rotation, *event, sample->time_ns,
				       sample->time_ns + sample->weight);
	case EVENT_PAUSE:
		return send_time_range(rotation, *event, event->pause.start_ns,
				       event->pause.end_ns);
	case EVENT_CALL:
		return send_by_time(rotation, event, timed_call_get_end(&event->call));
	case EVENT_LOSS:
		return send_by_time(rotation, event, event->loss.time_ns);
	case EVENT_EXIT:
		return send_by_time(rotation, event, event->exit.time_ns);
	case EVENT_SYSTEM:
		TRY(send_by_time(rotation, event, event->system.time_ns));
		rotation->readings[event->system.measure] = event->system;
		return nullptr;
	case EVENT_FLUSH:
		return flush_files(rotation, event);
	case EVENT_END:
		return end_recording(rotation, event->end_ns);
	default:
		return send_to_all_files(rotation, event);
	}
}

static void rotation_destroy(struct sink *sink)
{
	struct rotation *rotation = container_of(sink, struct rotation, sink);

	while (rotation->files.count)
		release_oldest_file(rotation);
	free(rotation->files.items);
	live_blocks_deinit(&rotation->blocks);
	recording_destroy(rotation->recording);
	free(rotation);
}

struct sink *rotation_create(const struct rotation_options *options)
{
	struct rotation *rotation = NEW(struct rotation);

	*rotation = (struct rotation){{rotation_accept, rotation_destroy, true}, *options};
	rotation->blocks.profile = options->profile;
	return &rotation->sink;
}
