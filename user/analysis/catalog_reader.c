/*
 * A recording can occur twice in the inputs: as a copy, or inside a merged, filtered or converted
 * trace. Two filtered traces may hold different subsets of a recording, so duplicates are detected
 * per sample. Samples are indexed only when two recordings overlap, by rereading the earlier file.
 */
#include "analysis/catalog_reader.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "profile/threads.h"

struct recording_range {
	uint64_t fingerprint;
	uint64_t start_ns;
	uint64_t end_ns;
	const struct catalog_entry *entry;
	bool is_indexed;
};

/* One recording can hold several equal samples, so they are counted. */
struct occurrences {
	uint32_t delivered_count;
	uint32_t current_count; /* in the recording that is being read */
	uint32_t pass;		/* identifies that recording */
};

struct sample_index {
	struct intern_table keys;
	VECTOR(struct occurrences) occurrences;
	uint32_t pass;
};

struct catalog_reader {
	struct sink sink;
	struct sink *next;
	struct profile *profile;
	const struct input_options *options;
	struct sample_index index;
	VECTOR(struct recording_range) ranges; /* of the recordings that have ended */
	bool has_several_files;
	/* State of the current file: */
	struct recording_range current;
	bool is_open;
	bool has_sink_error;
	uint64_t duplicate_count;
	/* The events of an overlapping recording are deferred until its first new sample. */
	struct recording *deferred_begin;
	VECTOR(struct pause) deferred_pauses;
};

/* The offset between the clocks is measured to the nanosecond, and conversion preserves it. */
static uint64_t get_fingerprint(const struct recording *recording)
{
	uint64_t fields[] = {
		recording->start_realtime_ns - recording->start_ns,
		recording->period,
		XXH3_64bits(recording->host_name, strlen(recording->host_name)),
		XXH3_64bits(recording->event_name, strlen(recording->event_name)),
	};

	return XXH3_64bits(fields, sizeof(fields));
}

/* Returns the fields that identify a sample, a loss or a call, in the form of a sample. */
static struct sample describe_event(const struct event *event)
{
	if (event->kind == EVENT_LOSS)
		return (struct sample){event->loss.time_ns, event->loss.weight, event->loss.thread};
	if (event->kind == EVENT_CALL)
		return (struct sample){event->call.start_ns, event->call.duration_ns,
				       event->call.thread};
	return event->sample;
}

static bool is_indexable(const struct event *event)
{
	return event->kind == EVENT_SAMPLE || event->kind == EVENT_LOSS ||
	       event->kind == EVENT_CALL;
}

/* Adds an indexable event to index. Returns false if an earlier pass added it. */
static bool index_event(struct sample_index *index, uint64_t fingerprint,
			const struct profile *profile, const struct event *event)
{
	struct sample sample = describe_event(event);
	struct stack stack = profile_get_stack(profile, sample.stack);
	const struct frame *leaf =
		profile_get_frame(profile, stack.depth ? stack.frames[stack.depth - 1] : 0);
	struct task_key task = thread_get_task_key(profile, sample.thread);
	uint64_t fields[] = {
		fingerprint,
		(uint64_t)task.pid << 32 | task.tid,
		sample.time_ns / NS_PER_US,
		sample.weight,
		XXH3_64bits(profile_get_string(profile, leaf->name),
			    profile_get_string_size(profile, leaf->name)),
	};
	XXH128_hash_t key = XXH3_128bits(fields, sizeof(fields));
	struct occurrences *seen = vector_get_or_extend(
		&index->occurrences, intern_add(&index->keys, &key, sizeof(key)));

	seen->current_count = seen->pass == index->pass ? seen->current_count + 1 : 1;
	seen->pass = index->pass;
	if (seen->current_count <= seen->delivered_count)
		return false;
	seen->delivered_count = seen->current_count;
	return true;
}

struct indexer {
	struct sink sink;
	struct sample_index *index;
	const struct profile *profile;
	uint64_t fingerprint;
	size_t remaining_recordings;
};

static struct error *index_accepted_event(struct sink *sink, const struct event *event)
{
	struct indexer *indexer = container_of(sink, struct indexer, sink);

	if (event->kind == EVENT_BEGIN) {
		indexer->fingerprint = get_fingerprint(event->begin);
		indexer->index->pass++;
	} else if (is_indexable(event)) {
		index_event(indexer->index, indexer->fingerprint, indexer->profile, event);
	} else if (event->kind == EVENT_END && !--indexer->remaining_recordings) {
		return error_create(ECANCELED, "the remaining recordings have not been delivered");
	}
	return nullptr;
}

/* Indexes the recordings that have been delivered from the file of entry. */
static void index_file(struct catalog_reader *reader, const struct catalog_entry *entry)
{
	scoped(profile) struct profile *profile = profile_create();
	struct indexer indexer = {.sink = {.accept = index_accepted_event, .streams = true},
				  .index = &reader->index,
				  .profile = profile};

	vector_for_each(range, &reader->ranges) {
		indexer.remaining_recordings += range->entry == entry;
		range->is_indexed |= range->entry == entry;
	}
	/* Any error of the file was reported when it was first read. */
	error_destroy(input_read_path(entry->path, reader->options, profile, &indexer.sink));
}

/* Returns whether the recording may repeat samples of an earlier one. */
static bool begin_recording(struct catalog_reader *reader, const struct recording *recording)
{
	struct recording_range *current = &reader->current;
	bool overlaps = false;

	current->fingerprint = get_fingerprint(recording);
	current->start_ns = current->end_ns = recording->start_ns;
	vector_for_each(range, &reader->ranges) {
		if (range->fingerprint != current->fingerprint ||
		    current->start_ns < range->start_ns || current->start_ns >= range->end_ns)
			continue;
		if (!range->is_indexed && range->entry->is_regular)
			index_file(reader, range->entry);
		overlaps = true;
	}
	/* A stream cannot be read again. */
	current->is_indexed =
		overlaps || (!current->entry->is_regular && reader->has_several_files);
	reader->index.pass++;
	reader->is_open = true;
	return overlaps;
}

[[nodiscard]] static struct error *send_deferred_events(struct catalog_reader *reader)
{
	struct recording *begin = TAKE(reader->deferred_begin);
	struct error *err = sink_send(reader->next, &(struct event){EVENT_BEGIN, .begin = begin});

	recording_destroy(begin);
	vector_for_each(pause, &reader->deferred_pauses)
		err = err ?: sink_send(reader->next, &(struct event){EVENT_PAUSE, .pause = *pause});
	return err;
}

[[nodiscard]] static struct error *forward_unless_duplicate(struct catalog_reader *reader,
							    const struct event *event)
{
	struct recording_range *current = &reader->current;
	bool is_deferred = reader->deferred_begin;

	if (event->kind == EVENT_BEGIN && begin_recording(reader, event->begin)) {
		reader->deferred_begin = recording_copy(event->begin);
		reader->deferred_pauses.count = 0;
		return nullptr;
	}
	if (is_indexable(event)) {
		bool is_loss = event->kind == EVENT_LOSS;

		current->end_ns = MAX(current->end_ns, describe_event(event).time_ns);
		if (current->is_indexed &&
		    !index_event(&reader->index, current->fingerprint, reader->profile, event)) {
			reader->duplicate_count += is_loss ? event->loss.count : 1;
			return nullptr;
		}
		if (is_deferred)
			TRY(send_deferred_events(reader));
		is_deferred = false;
	} else if (event->kind == EVENT_PAUSE && is_deferred) {
		vector_push(&reader->deferred_pauses, event->pause);
	} else if (event->kind == EVENT_END) {
		current->end_ns = MAX(event->end_ns, current->start_ns + 1);
		vector_push(&reader->ranges, *current);
		recording_destroy(TAKE(reader->deferred_begin));
		reader->is_open = false;
	}
	return is_deferred && event->kind != EVENT_CLEAR ? nullptr : sink_send(reader->next, event);
}

static struct error *accept_event(struct sink *sink, const struct event *event)
{
	struct catalog_reader *reader = container_of(sink, struct catalog_reader, sink);
	struct error *err = forward_unless_duplicate(reader, event);

	reader->has_sink_error = err;
	return err;
}

[[nodiscard]] static struct error *read_file(struct catalog_reader *reader,
					     struct catalog_entry *entry)
{
	catalog_follow_rename(entry);
	reader->current.entry = entry;
	reader->duplicate_count = 0;

	struct error *err =
		input_read_path(entry->path, reader->options, reader->profile, &reader->sink);
	bool has_data = reader->is_open || reader->ranges.count;

	if (err && (reader->has_sink_error || !entry->is_in_directory ||
		    !(has_data || reader->has_several_files)))
		return err;
	if (err)
		log_message("warning: %s; skipping the rest of this file", err->message);
	error_destroy(err);
	if (reader->duplicate_count)
		log_message("warning: %s repeats %s sample%s of an earlier input; each counts once",
			    entry->path, units_format_count(reader->duplicate_count).text,
			    reader->duplicate_count == 1 ? "" : "s");
	if (!reader->is_open)
		return nullptr;
	return accept_event(&reader->sink,
			    &(struct event){EVENT_END, .end_ns = reader->current.end_ns});
}

struct error *catalog_read(struct catalog *catalog, struct profile *profile, struct sink *sink)
{
	struct catalog_reader reader = {
		.sink = {.accept = accept_event, .streams = sink->streams},
		.next = sink,
		.profile = profile,
		.options = &catalog->options,
		.has_several_files = catalog->entries.count > 1,
	};
	struct error *err = nullptr;

	vector_for_each(entry, &catalog->entries)
		if (!err && entry->is_selected)
			err = read_file(&reader, entry);
	intern_table_release(&reader.index.keys);
	vector_deinit(&reader.index.occurrences);
	vector_deinit(&reader.ranges);
	vector_deinit(&reader.deferred_pauses);
	recording_destroy(reader.deferred_begin);
	return err;
}
