#include "daemon/push/payload.h"

#include <endian.h>
#include <libdeflate.h>
#include <sys/mman.h>

#include "daemon/push/normalize.h"
#include "daemon/push/otlp_types.h"
#include "format/format.h"
#include "format/trace_reader.h"
#include "profile/heap_measures.h"

/* Half of Pyroscope's default limits: 16,000 rows, and a burst of 2 MiB before compression. */
static constexpr size_t MAX_ROW_COUNT = 8000;
static constexpr size_t MAX_PART_SIZE = 1 << 20;
static constexpr int GZIP_LEVEL = 1;

/* Pyroscope stores all of a pprof under one name, so "wall" and "memory" are sent separately. */
enum push_pass { PASS_ALL_TYPES, PASS_WITHOUT_WAITS, PASS_WITH_WAITS, PASS_HEAP };

/* One pass over a trace. A row is a distinct combination of stack and labels. */
struct splitter {
	struct sink sink;
	struct payload *payload;
	struct profile *profile;
	const struct format *format;
	bool is_otlp;
	enum push_pass pass;
	struct measure included_types;	    /* of the input */
	uint8_t type_map[MAX_SAMPLE_TYPES]; /* from the input's indices to those of `recording` */
	size_t row_limit;		    /* reduced when a part exceeds MAX_PART_SIZE */
	bool has_oversized_part;	    /* the pass was aborted and must be repeated */
	bool input_has_waits;
	bool input_has_heap;
	struct recording *recording; /* its start is that of the current part */
	VECTOR(thread_id) normalized_threads;
	/* The current part: */
	int fd;
	struct output *output;
	struct sink *writer;
	struct intern_table rows; /* of struct aggregate_key */
};

static void release_part(struct splitter *splitter)
{
	sink_destroy(TAKE(splitter->writer));
	output_destroy(TAKE(splitter->output));
	fd_release(&splitter->fd);
	splitter->fd = -1;
	intern_table_release(&splitter->rows);
}

[[nodiscard]] static struct error *begin_part(struct splitter *splitter)
{
	splitter->fd = memfd_create("unspool-push", MFD_CLOEXEC);
	if (splitter->fd < 0)
		return error_from_errno("cannot create a memfd for a push request");
	splitter->output = output_create_from_fd(splitter->fd, "a push request");

	struct format_options options = {splitter->profile, splitter->output};

	TRY(format_create_sink(splitter->format, &options, &splitter->writer));
	return sink_send(splitter->writer,
			 &(struct event){EVENT_BEGIN, .begin = splitter->recording});
}

static void compress_body(struct buffer *body)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
	scoped(buffer) struct buffer input = *body;

	if (!compressor)
		alloc_fail();

	size_t capacity = libdeflate_gzip_compress_bound(compressor, input.size);

	*body = (struct buffer){};
	body->size = libdeflate_gzip_compress(compressor, input.data, input.size,
					      buffer_reserve(body, capacity), capacity);
	libdeflate_free_compressor(compressor);
}

/* Reads ISIZE, the last field of a gzip member. */
static size_t get_uncompressed_size(const struct buffer *body)
{
	uint32_t size;

	memcpy(&size, body->data + body->size - sizeof(size), sizeof(size));
	return le32toh(size);
}

[[nodiscard]] static struct error *store_part(struct splitter *splitter, uint64_t length_ns)
{
	const struct recording *recording = splitter->recording;

	TRY(sink_send(splitter->writer,
		      &(struct event){EVENT_END, .end_ns = recording->start_ns + length_ns}));
	TRY(sink_signal(splitter->writer, EVENT_FINISH));

	scoped(buffer) struct buffer body = {};
	size_t size = output_get_size(splitter->output);
	size_t row_count = intern_get_count(&splitter->rows);

	if (pread(splitter->fd, buffer_extend(&body, size), size, 0) != (ssize_t)size)
		return error_from_errno("cannot read a push request of %zu bytes", size);
	if (splitter->is_otlp) {
		TRY(otlp_adjust_types(&body));
		compress_body(&body);
	}
	size = get_uncompressed_size(&body);
	if (size > MAX_PART_SIZE && row_count > 1) {
		splitter->row_limit = MAX(row_count / (size / MAX_PART_SIZE + 1), 1);
		splitter->has_oversized_part = true;
		return error_create(EFBIG, "expected at most %zu bytes, got %zu", MAX_PART_SIZE,
				    size);
	}
	vector_push(&splitter->payload->parts,
		    (struct payload_part){body, recording->start_realtime_ns,
					  recording->start_realtime_ns + length_ns});
	body = (struct buffer){};
	return nullptr;
}

/* A part lasts at least 1 ns, because a server deduplicates profiles by start time. */
[[nodiscard]] static struct error *end_part(struct splitter *splitter, uint64_t end_ns)
{
	struct recording *recording = splitter->recording;
	uint64_t length_ns = MAX(end_ns, recording->start_ns + 1) - recording->start_ns;

	if (intern_get_count(&splitter->rows))
		TRY(store_part(splitter, length_ns));
	release_part(splitter);
	recording->start_ns += length_ns;
	recording->start_realtime_ns += length_ns;
	return nullptr;
}

/* Sends event, which sample describes, to the current part, or to a new one if that is full. */
[[nodiscard]] static struct error *add_row(struct splitter *splitter, const struct event *event,
					   struct sample sample)
{
	struct aggregate_key key = aggregate_key_from_sample(&sample);

	if (intern_get_count(&splitter->rows) == splitter->row_limit &&
	    !intern_find(&splitter->rows, &key, sizeof(key))) {
		TRY(end_part(splitter, sample.time_ns));
		TRY(begin_part(splitter));
	}
	intern_add(&splitter->rows, &key, sizeof(key));
	return sink_send(splitter->writer, event);
}

static void set_service_name(struct payload *payload, const struct recording *recording)
{
	for (size_t i = 0; i < recording->label_count; i++) {
		const struct label *label = &recording->labels[i];

		if (*label->value && strcmp(label->key, "service_name") == 0) {
			free(payload->service_name);
			payload->service_name = alloc_string(label->value);
		}
	}
}

static thread_id get_normalized_thread(struct splitter *splitter, thread_id id)
{
	thread_id *cached = vector_get_or_extend(&splitter->normalized_threads, id);

	if (!*cached)
		*cached = normalize_thread(splitter->profile, id);
	return *cached;
}

/* Reduces the types of splitter->recording to those of the pass. The perf event stays with waits.
 */
static void select_types(struct splitter *splitter)
{
	struct sample_types *types = &splitter->recording->types;
	struct measure off_cpu = recording_get_off_cpu_measure(splitter->recording);
	int first_heap_type = heap_find_first_type(types);
	uint32_t heap_types =
		first_heap_type < 0 ? 0 : ((1U << HEAP_TYPE_COUNT) - 1) << first_heap_type;
	uint32_t included = UINT32_MAX;
	uint8_t count = 0;

	splitter->input_has_waits |= off_cpu.types != 0;
	splitter->input_has_heap |= heap_types != 0;
	if (splitter->pass == PASS_HEAP && heap_types) {
		splitter->recording->event_name = "";
		splitter->recording->period = 1;
	}
	if (splitter->pass == PASS_HEAP)
		included = heap_types;
	else if (splitter->pass == PASS_WITHOUT_WAITS)
		included = ~(off_cpu.types | heap_types);
	else if (splitter->pass == PASS_WITH_WAITS)
		included =
			off_cpu.types ? measure_get_scope(splitter->recording, off_cpu).types : 0;
	splitter->included_types = (struct measure){included};
	for (unsigned i = 0; i < types->count; i++) {
		bool is_kept = (!i && !(included & heap_types && splitter->pass == PASS_HEAP)) ||
			       measure_has_type(splitter->included_types, i);

		splitter->type_map[i] = is_kept ? count : 0;
		if (is_kept)
			types->items[count++] = types->items[i];
	}
	types->count = count;
	types->default_index = splitter->type_map[types->default_index];
}

[[nodiscard]] static struct error *splitter_accept(struct sink *sink, const struct event *input)
{
	struct splitter *splitter = container_of(sink, struct splitter, sink);
	struct event event = *input;

	switch (event.kind) {
	case EVENT_BEGIN:
		recording_destroy(splitter->recording);
		splitter->recording = normalize_recording(event.begin, splitter->is_otlp);
		select_types(splitter);
		set_service_name(splitter->payload, splitter->recording);
		return begin_part(splitter);
	case EVENT_FINISH:
		return nullptr;
	case EVENT_END:
		return end_part(splitter, event.end_ns);
	case EVENT_SAMPLE:
		if (!measure_has_type(splitter->included_types, event.sample.type))
			return nullptr;
		event.sample.type = splitter->type_map[event.sample.type];
		event.sample.related = 0; /* each thread id would be a new series */
		if (event.sample.wait)
			event.sample.labels = 0; /* and so would each lock's address */
		event.sample.thread = get_normalized_thread(splitter, event.sample.thread);
		event.sample.stack = normalize_stack(splitter->profile, event.sample.stack);
		return add_row(splitter, &event, event.sample);
	case EVENT_LOSS:
		if (!measure_has_type(splitter->included_types, event.loss.type))
			return nullptr;
		event.loss.type = splitter->type_map[event.loss.type];
		event.loss.thread = get_normalized_thread(splitter, event.loss.thread);
		return add_row(splitter, &event, loss_to_sample(splitter->profile, &event.loss));
	default:
		return sink_send(splitter->writer, &event);
	}
}

static void truncate_parts(struct payload *payload, size_t part_count)
{
	while (payload->parts.count > part_count)
		buffer_release(&payload->parts.items[--payload->parts.count].body);
}

/* The size of a part is known only after encoding, so an oversized one restarts the pass. */
[[nodiscard]] static struct error *append_parts(struct splitter *splitter, int fd, const char *name)
{
	size_t initial_part_count = splitter->payload->parts.count;

	for (;;) {
		scoped(profile) struct profile *profile = profile_create();

		if (lseek(fd, 0, SEEK_SET) < 0)
			return error_from_errno("cannot seek in %s", name);
		splitter->profile = profile;
		splitter->has_oversized_part = false;

		scoped(sink) struct sink *heap_measures = heap_measures_create(&(
			struct heap_measures_options){
			.profile = profile, .next = &splitter->sink, .excludes_exited = true});
		struct error *err = trace_read(fd, name, profile, heap_measures);
		err = err ?: sink_signal(heap_measures, EVENT_FINISH);

		release_part(splitter);
		recording_destroy(TAKE(splitter->recording));
		vector_deinit(&splitter->normalized_threads);
		if (!splitter->has_oversized_part)
			return err;
		error_destroy(err);
		truncate_parts(splitter->payload, initial_part_count);
	}
}

struct error *payload_read(int fd, const char *name, const char *format, struct payload *out)
{
	bool is_otlp = strcmp(format, "otlp") == 0;
	struct splitter splitter = {.sink.accept = splitter_accept,
				    .payload = out,
				    .is_otlp = is_otlp,
				    .pass = is_otlp ? PASS_ALL_TYPES : PASS_WITHOUT_WAITS,
				    .row_limit = MAX_ROW_COUNT,
				    .fd = -1};

	TRY(format_select(format, "", &splitter.format));
	TRY(append_parts(&splitter, fd, name));
	splitter.pass = PASS_WITH_WAITS;
	if (!is_otlp && splitter.input_has_waits)
		TRY(append_parts(&splitter, fd, name));
	splitter.pass = PASS_HEAP;
	return !is_otlp && splitter.input_has_heap ? append_parts(&splitter, fd, name) : nullptr;
}

void payload_release(struct payload *payload)
{
	truncate_parts(payload, 0);
	vector_deinit(&payload->parts);
	free(TAKE(payload->service_name));
}
