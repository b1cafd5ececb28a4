/*
 * The Firefox Profiler's processed format. Version 60 is the first whose threads share their
 * tables; the viewer upgrades it, and Perfetto can read its stack table.
 */
#include <inttypes.h>

#include "format/firefox_tables.h"
#include "profile/threads.h"

enum { PROCESSED_VERSION = 60, GECKO_VERSION = 32, US_DECIMALS = 3, NS_DECIMALS = 6 };

/* One thread, across renames. */
struct track {
	struct task_key key;
	size_t first; /* in the list of samples by track */
	size_t count;
};

struct firefox {
	const struct batch *batch;
	struct stream *stream;
	uint32_t *index_of_stack;
	VECTOR(struct track) tracks;
	uint32_t *by_track; /* indices of samples */
};

static void append_info(struct buffer *out, const char *label, const char *value)
{
	buffer_append_string(out, "{\"label\":");
	json_append_text(out, label);
	buffer_append_string(out, ",\"format\":\"string\",\"value\":");
	json_append_text(out, value);
	buffer_append_char(out, '}');
}

/* The viewer calls any count "samples", so the title says what was counted. */
static void append_description(const struct batch *batch, struct buffer *out)
{
	const struct recording *recording = batch->sample_aggregator.recording;
	const char *description = measure_get_description(recording, batch->measure);
	scoped(memory) char *title = alloc_printf("unspool: %s", description);
	scoped(memory) char *system = alloc_printf("Linux %s", recording->kernel_release);

	buffer_append_string(out, "\"product\":");
	json_append_text(out, title);
	buffer_append_string(out, ",\"oscpu\":");
	json_append_text(out, system);
	buffer_append_string(out, ",\"extra\":[{\"label\":\"Recording\",\"entries\":[");
	append_info(out, "Host", profile_get_string(batch->profile, batch->host_name));
	vector_for_each(label, &batch->labels) {
		buffer_append_char(out, ',');
		append_info(out, profile_get_string(batch->profile, label->key),
			    profile_get_string(batch->profile, label->value));
	}
	buffer_append_string(out, "]}]");
}

/* Must be written first: Perfetto detects the format by this member. */
static void write_meta(const struct batch *batch, struct buffer *out)
{
	const struct recording *recording = batch->sample_aggregator.recording;
	bool has_interval = recording_has_cpu_time(recording) && batch->shortest_period;

	buffer_append_string(out, "{\"meta\":{");
	append_description(batch, out);
	buffer_append_string(out, ",\"interval\":");
	json_append_decimal(out, has_interval ? batch->shortest_period : NS_PER_MS, NS_DECIMALS);
	buffer_append_string(out, ",\"startTime\":");
	json_append_decimal(out, recording->start_realtime_ns / NS_PER_US, US_DECIMALS);
	buffer_append_string(out, ",\"profilingStartTime\":0,\"profilingEndTime\":");
	json_append_decimal(out, batch_get_span_ns(batch), NS_DECIMALS);
	buffer_printf(out,
		      ",\"version\":%d,\"preprocessedProfileVersion\":%d,\"logicalCPUs\":%" PRIu32
		      ",\"categories\":%s,",
		      GECKO_VERSION, PROCESSED_VERSION, recording->cpu_count, firefox_categories);
	buffer_append_string(
		out, "\"processType\":0,\"stackwalk\":1,\"markerSchema\":[],"
		     "\"symbolicated\":true,\"symbolicationNotSupported\":true,"
		     "\"sourceCodeIsNotOnSearchfox\":true,\"sampleUnits\":"
		     "{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"\u00b5s\"}},");
}

/* A counting sort, which keeps the order of arrival within a track. */
static void group_by_track(struct firefox *firefox)
{
	const struct batch *batch = firefox->batch;
	scoped(intern_table) struct intern_table keys = {0};
	scoped(memory) uint32_t *track_of_thread =
		alloc_zeroed(intern_get_count(&batch->profile->threads) + 1, sizeof(uint32_t));
	size_t end = 0;

	vector_for_each(sample, &batch->samples) {
		uint32_t *id = &track_of_thread[sample->thread];

		if (!*id) {
			struct task_key key = thread_get_task_key(batch->profile, sample->thread);

			*id = intern_add(&keys, &key, sizeof(key));
			vector_get_or_extend(&firefox->tracks, *id - 1)->key = key;
		}
		firefox->tracks.items[*id - 1].count++;
	}
	vector_for_each(track, &firefox->tracks) {
		end += track->count;
		track->first = end;
	}
	firefox->by_track = alloc_zeroed(end + 1, sizeof(uint32_t));
	for (size_t i = end; i--;) {
		struct track *track =
			&firefox->tracks.items[track_of_thread[batch->samples.items[i].thread] - 1];

		firefox->by_track[--track->first] = i;
	}
}

static int compare_times(const void *left, const void *right)
{
	const struct batch_sample *a = left, *b = right;

	return COMPARE(a->realtime_ns, b->realtime_ns);
}

static void sort_by_time(struct batch_sample *samples, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		if (samples[i].realtime_ns < samples[i - 1].realtime_ns) {
			qsort(samples, count, sizeof(*samples), compare_times);
			return;
		}
	}
}

static void append_time(const struct batch *batch, struct buffer *out,
			const struct batch_sample *sample)
{
	json_append_decimal(out, batch_get_time_ns(batch, sample) / NS_PER_US, US_DECIMALS);
}

static void write_weights(const struct firefox *firefox, const struct batch_sample *samples,
			  size_t count)
{
	struct stream *stream = firefox->stream;
	struct buffer *out = &stream->pending;
	const struct batch *batch = firefox->batch;
	bool counts_samples = batch_measures_cpu_time(batch) && !batch->has_unequal_weights;
	bool is_time = !counts_samples && batch_get_unit(batch) == UNIT_NANOSECONDS;
	const char *other_type = batch_get_unit(batch) == UNIT_BYTES ? "bytes" : "samples";
	bool all_count_once = true;

	buffer_printf(out, "\"weightType\":\"%s\",", is_time ? "tracing-ms" : other_type);
	if (!counts_samples) {
		WRITE_COLUMN(
			stream, "weight", i, count,
			json_append_decimal(out, samples[i].weight, is_time ? NS_DECIMALS : 0));
		return;
	}
	for (size_t i = 0; i < count; i++)
		all_count_once &= samples[i].count == 1;
	if (all_count_once)
		buffer_append_string(out, "\"weight\":null,");
	else
		WRITE_COLUMN(stream, "weight", i, count,
			     json_append_unsigned(out, samples[i].count));
}

static void write_samples(const struct firefox *firefox, const struct batch_sample *samples,
			  size_t count)
{
	const struct batch *batch = firefox->batch;
	struct stream *stream = firefox->stream;
	struct buffer *out = &stream->pending;

	buffer_append_string(out, "\"samples\":{");
	WRITE_COLUMN(stream, "stack", i, count,
		     json_append_unsigned(out, firefox->index_of_stack[samples[i].stack]));
	WRITE_COLUMN(stream, "time", i, count, append_time(batch, out, &samples[i]));
	write_weights(firefox, samples, count);
	/* Without this, the timeline shows a thread as busy between any two samples. */
	if (recording_has_cpu_time(batch->sample_aggregator.recording) &&
	    measure_has_type(batch->measure, SAMPLE_TYPE_EVENT))
		WRITE_COLUMN(stream, "threadCPUDelta", i, count,
			     json_append_unsigned(
				     out, samples[i].wait ? 0 : samples[i].weight / NS_PER_US));
	firefox_end_table(stream, count);
}

static void append_name(struct buffer *out, const struct profile *profile, string_id name)
{
	json_append_text(out, name ? profile_get_string(profile, name) : "[unknown]");
}

/* The viewer groups by pid, so the earlier programs of a pid become "PID.1", "PID.2" and so on. */
static void write_track(const struct firefox *firefox, const struct track *track, size_t generation)
{
	const struct batch *batch = firefox->batch;
	struct buffer *out = &firefox->stream->pending;
	scoped(memory) struct batch_sample *samples =
		alloc_resize(nullptr, track->count, sizeof(*samples));
	scoped(memory) char *suffix =
		generation ? alloc_printf(".%zu", generation) : alloc_string("");

	for (size_t i = 0; i < track->count; i++)
		samples[i] = batch->samples.items[firefox->by_track[track->first + i]];
	sort_by_time(samples, track->count);

	const struct thread *thread =
		profile_get_thread(batch->profile, samples[track->count - 1].thread);

	buffer_append_string(out, "{\"name\":");
	append_name(out, batch->profile, thread->name);
	buffer_append_string(out, ",\"processName\":");
	append_name(out, batch->profile,
		    profile_get_process(batch->profile, thread->process)->name);
	buffer_printf(out,
		      ",\"pid\":\"%" PRIu32 "%s\",\"tid\":\"%" PRIu32 "%s\",\"isMainThread\":%s,",
		      track->key.pid, suffix, track->key.tid, suffix,
		      track->key.pid == track->key.tid ? "true" : "false");
	buffer_append_string(
		out, "\"processType\":\"default\",\"processStartupTime\":0,"
		     "\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null,"
		     "\"pausedRanges\":[],\"markers\":{\"data\":[],\"name\":[],\"startTime\":[],"
		     "\"endTime\":[],\"phase\":[],\"category\":[],\"length\":0},");
	write_samples(firefox, samples, track->count);
	buffer_append_char(out, '}');
}

/* Within a pid, the latest program comes first. */
static int compare_tracks(const void *left, const void *right)
{
	const struct task_key *a = &((const struct track *)left)->key;
	const struct task_key *b = &((const struct track *)right)->key;

	if (a->pid != b->pid)
		return COMPARE(a->pid, b->pid);
	return COMPARE(b->start_ns, a->start_ns) ?: COMPARE(a->tid, b->tid);
}

static void write_threads(struct firefox *firefox)
{
	struct buffer *out = &firefox->stream->pending;
	size_t generation = 0;

	vector_sort(&firefox->tracks, compare_tracks);
	buffer_append_string(out, ",\"threads\":[");
	vector_for_each(track, &firefox->tracks) {
		if (track != firefox->tracks.items) {
			buffer_append_char(out, ',');
			if (track->key.pid != track[-1].key.pid)
				generation = 0;
			else if (track->key.start_ns != track[-1].key.start_ns)
				generation++;
		}
		write_track(firefox, track, generation);
	}
	buffer_append_string(out, "]}\n");
}

static struct error *firefox_write(struct batch *batch, struct stream *stream)
{
	struct firefox firefox = {.batch = batch, .stream = stream};

	write_meta(batch, &stream->pending);
	firefox.index_of_stack = firefox_write_tables(batch, stream);
	group_by_track(&firefox);
	write_threads(&firefox);

	free(firefox.index_of_stack);
	free(firefox.tracks.items);
	free(firefox.by_track);
	return nullptr;
}

static struct sink *firefox_create(const struct format_options *options)
{
	return batch_create_sink((struct batch_format){.write = firefox_write,
						       .has_timeline = true,
						       .is_gzip = true},
				 options);
}

static const struct format firefox_format = {
	.name = "firefox",
	.extensions = (const char *const[]){".json.gz", nullptr},
	.open_hint = "at https://profiler.firefox.com",
	.is_binary = true,
	.create_sink = firefox_create,
};
REGISTER(format, firefox_format);
