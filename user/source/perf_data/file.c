#include "source/perf_data/file.h"

#include <inttypes.h>

#include "base/clock.h"

constexpr size_t PIPE_HEADER_SIZE = 16;
constexpr size_t MAX_SECTION_SIZE = 256 << 20;
constexpr size_t MAX_BUFFERED_FILE_SIZE = 4ULL << 30;
constexpr size_t CHUNK_SIZE = 128 << 10;

struct section {
	uint64_t offset;
	uint64_t size;
};

struct file_header {
	char magic[8];
	uint64_t size;
	uint64_t event_size; /* the attributes, then the section of the event's ids */
	struct section events;
	struct section records;
	struct section unused;
	uint64_t features[4];
};

/* Random access to a file-mode input, whose features follow its records. */
struct file_content {
	int fd;		      /* -1 if `memory` has the content */
	struct reader memory; /* of a pipe or of gzip data */
	uint64_t size;
};

[[nodiscard]] static struct error *create_truncation_error(uint64_t size, const char *part,
							   uint64_t offset)
{
	return error_create(EBADMSG,
			    "it is truncated: it ends at byte %" PRIu64
			    ", and lacks the end of %s at byte %" PRIu64,
			    size, part, offset);
}

[[nodiscard]] static struct error *check_section(const struct file_content *content,
						 struct section section, const char *part)
{
	if (section.offset > content->size || section.size > content->size - section.offset)
		return create_truncation_error(content->size, part, section.offset);
	return nullptr;
}

/* `out` refers to `storage` or to content->memory. */
[[nodiscard]] static struct error *read_section(const struct file_content *content,
						struct section section, const char *part,
						struct buffer *storage, struct reader *out)
{
	*out = reader_make(nullptr, 0);
	TRY(check_section(content, section, part));
	if (section.size > MAX_SECTION_SIZE)
		return error_create_corrupt(section.offset, "%s is past the limit of 256 MiB",
					    part);
	if (content->fd < 0) {
		*out = reader_make(content->memory.at + section.offset, section.size);
		return nullptr;
	}

	ssize_t size = pread(content->fd, buffer_reserve(storage, section.size), section.size,
			     (off_t)section.offset);

	if (size < 0)
		return error_from_errno("at byte %" PRIu64, section.offset);
	*out = reader_make(storage->data, size);
	return nullptr;
}

static struct section read_section_header(struct reader *table)
{
	uint64_t offset = reader_read_u64(table);

	return (struct section){offset, reader_read_u64(table)};
}

[[nodiscard]] static struct error *read_events(struct perf_file *file,
					       const struct file_content *content,
					       const struct file_header *header)
{
	scoped(buffer) struct buffer table_storage = {}, id_storage = {};
	struct reader table, ids;

	TRY(read_section(content, header->events, "the event table", &table_storage, &table));
	while (reader_get_remaining(&table)) {
		uint64_t offset =
			header->events.offset + header->events.size - reader_get_remaining(&table);
		struct reader attributes =
			reader_read_slice(&table, header->event_size - sizeof(struct section));

		TRY(read_section(content, read_section_header(&table), "an event's ids",
				 &id_storage, &ids));
		if (table.failed || !perf_header_add_event(&file->header, attributes, ids))
			return error_create_corrupt(offset,
						    "an event is malformed or past a limit");
	}
	return nullptr;
}

[[nodiscard]] static struct error *read_features(struct perf_file *file,
						 const struct file_content *content,
						 const struct file_header *header)
{
	scoped(buffer) struct buffer storage = {};
	struct section entry = {file->end_offset, sizeof(struct section)};

	for (size_t feature = 0; feature < 64 * ARRAY_SIZE(header->features); feature++) {
		struct reader bytes;

		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		TRY(read_section(content, entry, "the feature table", &storage, &bytes));
		entry.offset += entry.size;

		struct section section = read_section_header(&bytes);

		TRY(check_section(content, section, "a feature"));
		if (!perf_header_uses_feature(feature))
			continue;
		TRY(read_section(content, section, "a feature", &storage, &bytes));
		if (!perf_header_add_feature(&file->header, feature, bytes))
			return error_create_corrupt(section.offset, "feature %zu is malformed",
						    feature);
	}
	return nullptr;
}

[[nodiscard]] static struct error *skip_bytes(struct perf_file *file, uint64_t size,
					      uint64_t record_offset)
{
	while (size) {
		struct reader bytes;

		TRY(input_stream_peek(file->stream, MIN(size, CHUNK_SIZE), &bytes));
		if (!reader_get_remaining(&bytes))
			return create_truncation_error(file->stream->offset, "the record",
						       record_offset);
		input_stream_consume(file->stream, reader_get_remaining(&bytes));
		size -= reader_get_remaining(&bytes);
	}
	return nullptr;
}

[[nodiscard]] static struct error *read_file_header(struct perf_file *file,
						    struct file_content content)
{
	scoped(buffer) struct buffer storage = {};
	struct file_header header = {};
	struct reader bytes;

	if (content.fd < 0) {
		TRY(input_stream_peek_all(file->stream, MAX_BUFFERED_FILE_SIZE, &content.memory));
		content.size = reader_get_remaining(&content.memory);
	}
	TRY(read_section(&content, (struct section){0, sizeof(header)}, "the header", &storage,
			 &bytes));
	memcpy(&header, bytes.at, reader_get_remaining(&bytes));
	if (header.size < sizeof(header))
		return error_create_corrupt(offsetof(struct file_header, size),
					    "expected a header of %zu bytes, got %" PRIu64,
					    sizeof(header), header.size);
	TRY(read_events(file, &content, &header));
	TRY(check_section(&content, header.records, "the records"));
	file->is_unfinished = !header.records.size;
	if (!file->is_unfinished) {
		file->end_offset = header.records.offset + header.records.size;
		TRY(read_features(file, &content, &header));
	}
	if (file->header.is_directory)
		return error_create(ENOTSUP,
				    "perf record --threads or --kcore wrote it as a directory; "
				    "record without those options");
	return skip_bytes(file, header.records.offset, 0);
}

struct error *perf_file_open(struct perf_file *file, struct input_stream *stream)
{
	struct file_content content = {.fd = -1};
	struct reader start;
	struct stat status;
	char magic[sizeof(PERF_MAGIC)] = "";

	file->stream = stream;
	file->end_offset = UINT64_MAX;
	if (!fstat(stream->fd, &status) && S_ISREG(status.st_mode)) {
		file->modified_ns = timespec_to_ns(status.st_mtim);
		if (pread(stream->fd, magic, sizeof(magic) - 1, 0) > 0 &&
		    strcmp(magic, PERF_MAGIC) == 0)
			content = (struct file_content){.fd = stream->fd, .size = status.st_size};
	}
	TRY(input_stream_peek(stream, PIPE_HEADER_SIZE, &start));
	if (!reader_skip_prefix(&start, PERF_MAGIC))
		return error_create(ENOTSUP, "it is perf.data of a big-endian machine");
	if (reader_read_u64(&start) != PIPE_HEADER_SIZE)
		return read_file_header(file, content);
	input_stream_consume(stream, PIPE_HEADER_SIZE);
	return nullptr;
}

void perf_file_deinit(struct perf_file *file)
{
	perf_header_deinit(&file->header);
	ZSTD_freeDStream(file->decompressor);
	buffer_release(&file->compressed);
	buffer_release(&file->inflated);
}

/* Returns the size of the record that `bytes` starts with, or at least that of its header. */
static size_t get_record_size(struct reader bytes)
{
	reader_read_bytes(&bytes, offsetof(struct perf_event_header, size));

	uint16_t size = reader_read_u16(&bytes);

	return bytes.failed ? sizeof(struct perf_event_header) : size;
}

/* `bytes` is one complete record. */
[[nodiscard]] static struct error *parse_record(struct reader bytes, uint64_t offset,
						struct perf_record *out)
{
	size_t size = reader_get_remaining(&bytes);

	out->type = reader_read_u32(&bytes);
	out->misc = reader_read_u16(&bytes);
	reader_read_u16(&bytes);
	out->body = bytes;
	out->offset = offset;
	if (bytes.failed || !out->type)
		return error_create_corrupt(offset, "a record has type %u and %zu bytes", out->type,
					    size);
	return nullptr;
}

[[nodiscard]] static struct error *read_stored_record(struct perf_file *file,
						      struct perf_record *out)
{
	uint64_t offset = file->stream->offset;
	struct reader bytes;

	if (offset >= file->end_offset)
		return nullptr;
	TRY(input_stream_peek(file->stream, sizeof(struct perf_event_header), &bytes));
	if (!reader_get_remaining(&bytes) && file->end_offset == UINT64_MAX)
		return nullptr;

	size_t size = get_record_size(bytes);

	TRY(input_stream_peek(file->stream, size, &bytes));
	if (reader_get_remaining(&bytes) < size)
		return file->is_unfinished ?
			       nullptr :
			       create_truncation_error(offset + reader_get_remaining(&bytes),
						       "the record", offset);
	if (size > file->end_offset - offset)
		return error_create_corrupt(offset,
					    "a record of %zu bytes extends past byte %" PRIu64,
					    size, file->end_offset);
	input_stream_consume(file->stream, size);
	return parse_record(bytes, offset, out);
}

/* All compressed records form one zstd stream, and a record may span several of them. */
[[nodiscard]] static struct error *inflate_chunk(struct perf_file *file)
{
	struct buffer *inflated = &file->inflated;

	inflated->size -= file->inflated_position;
	if (inflated->size)
		memmove(inflated->data, inflated->data + file->inflated_position, inflated->size);
	file->inflated_position = 0;

	ZSTD_inBuffer input = {file->compressed.data, file->compressed.size,
			       file->compressed_position};
	ZSTD_outBuffer output = {buffer_reserve(inflated, CHUNK_SIZE), CHUNK_SIZE};
	size_t status = ZSTD_decompressStream(file->decompressor, &output, &input);

	if (ZSTD_isError(status))
		return error_create_corrupt(file->compressed_offset, "zstd: %s",
					    ZSTD_getErrorName(status));
	inflated->size += output.pos;
	file->compressed_position = input.pos;
	file->may_have_output = input.pos < input.size || output.pos == output.size;
	return nullptr;
}

/* Leaves `out` unchanged unless the compressed data so far has another complete record. */
[[nodiscard]] static struct error *read_inflated_record(struct perf_file *file,
							struct perf_record *out)
{
	for (;;) {
		struct reader rest = reader_make(file->inflated.data, file->inflated.size);

		reader_read_bytes(&rest, file->inflated_position);

		struct reader bytes = reader_read_slice(&rest, get_record_size(rest));

		if (!bytes.failed) {
			file->inflated_position += reader_get_remaining(&bytes);
			TRY(parse_record(bytes, file->compressed_offset, out));
			return out->type < PERF_EVENT_ATTRIBUTES ||
					       out->type == PERF_FINISHED_ROUND ?
				       nullptr :
				       error_create_corrupt(out->offset,
							    "a compressed record has type %u",
							    out->type);
		}
		if (!file->may_have_output)
			return nullptr;
		TRY(inflate_chunk(file));
	}
}

static bool begin_compressed_record(struct perf_file *file, struct perf_record record)
{
	struct reader bytes =
		record.type == PERF_COMPRESSED ?
			record.body :
			reader_read_slice(&record.body, reader_read_u64(&record.body));

	file->decompressor = file->decompressor ?: ZSTD_createDStream();
	if (!file->decompressor)
		alloc_fail();
	file->compressed.size = file->compressed_position = 0;
	buffer_append(&file->compressed, bytes.at, reader_get_remaining(&bytes));
	file->compressed_offset = record.offset;
	file->may_have_output = file->compressed.size;
	return !bytes.failed;
}

static bool add_event_record(struct perf_file *file, struct reader body)
{
	struct reader fields = body;

	reader_read_u32(&fields); /* the event's type */

	struct reader attributes =
		reader_read_slice(&body, reader_read_u32(&fields) ?: PERF_ATTR_SIZE_VER0);

	return perf_header_add_event(&file->header, attributes, body);
}

/* Handles a record that perf itself wrote. Unknown ones are skipped. */
[[nodiscard]] static struct error *apply_tool_record(struct perf_file *file,
						     struct perf_record record)
{
	bool is_valid = true;
	uint64_t feature;

	switch (record.type) {
	case PERF_TRACING_DATA: /* the data of these two follows the record */
		return skip_bytes(file, reader_read_u32(&record.body), record.offset);
	case PERF_AUX_TRACE:
		return skip_bytes(file, reader_read_u64(&record.body), record.offset);
	case PERF_EVENT_ATTRIBUTES:
		is_valid = add_event_record(file, record.body);
		break;
	case PERF_BUILD_ID:
		is_valid = perf_header_add_build_id(&file->header, record.misc, record.body);
		break;
	case PERF_FEATURE:
		feature = reader_read_u64(&record.body);
		is_valid = perf_header_add_feature(&file->header, feature, record.body);
		break;
	case PERF_COMPRESSED:
	case PERF_COMPRESSED_WITH_SIZE:
		is_valid = begin_compressed_record(file, record);
		break;
	default:
		break;
	}
	return is_valid ? nullptr :
			  error_create_corrupt(record.offset, "a record of type %u is malformed",
					       record.type);
}

struct error *perf_file_read_record(struct perf_file *file, struct perf_record *out)
{
	for (;;) {
		out->type = 0;
		if (file->decompressor)
			TRY(read_inflated_record(file, out));
		if (!out->type)
			TRY(read_stored_record(file, out));
		if (!out->type && file->inflated_position < file->inflated.size &&
		    !file->is_unfinished)
			return create_truncation_error(file->stream->offset,
						       "the compressed record",
						       file->compressed_offset);
		if (out->type < PERF_EVENT_ATTRIBUTES || out->type == PERF_FINISHED_ROUND)
			return nullptr;
		TRY(apply_tool_record(file, *out));
	}
}
