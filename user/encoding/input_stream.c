#include "encoding/input_stream.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/units.h"

constexpr size_t READ_SIZE = 64 << 10;

struct error *input_stream_init(struct input_stream *stream, int fd)
{
	int duplicate_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	*stream = (struct input_stream){.fd = fd};
	if (duplicate_fd < 0)
		return error_create(errno, "%s", strerror(errno));
	stream->file = gzdopen(duplicate_fd, "r");
	if (!stream->file)
		alloc_fail();
	return nullptr;
}

void input_stream_release(struct input_stream *stream)
{
	gzclose(stream->file);
	buffer_release(&stream->buffer);
}

static int get_zlib_status(const struct input_stream *stream)
{
	int status;

	gzerror(stream->file, &status);
	return status;
}

[[nodiscard]] static struct error *describe_read_error(const struct input_stream *stream)
{
	int code = errno;
	int status = get_zlib_status(stream);

	if (status != Z_ERRNO)
		return error_create(EBADMSG, "its gzip data is corrupt at or before byte %ld: %s",
				    gzoffset(stream->file), zError(status));
	return error_create(code, "%s", code == EISDIR ? "it is a directory" : strerror(code));
}

struct error *input_stream_peek(struct input_stream *stream, size_t size, struct reader *out)
{
	struct buffer *buffer = &stream->buffer;

	*out = reader_make(nullptr, 0);
	while (buffer->size - stream->consumed_size < size) {
		if (stream->consumed_size) {
			buffer->size -= stream->consumed_size;
			memmove(buffer->data, buffer->data + stream->consumed_size, buffer->size);
			stream->consumed_size = 0;
		}

		int byte_count = gzread(stream->file, buffer_reserve(buffer, READ_SIZE), READ_SIZE);

		if (byte_count < 0)
			return describe_read_error(stream);
		if (!byte_count)
			break;
		buffer->size += byte_count;
	}
	*out = reader_make(buffer->data + stream->consumed_size,
			   MIN(size, buffer->size - stream->consumed_size));
	return nullptr;
}

struct error *input_stream_peek_all(struct input_stream *stream, size_t max_size,
				    struct reader *out)
{
	TRY(input_stream_peek(stream, max_size + 1, out));
	if (reader_get_remaining(out) > max_size)
		return error_create(EFBIG, "it is past the size limit of %s for its format",
				    units_format_size(max_size).text);
	if (get_zlib_status(stream) == Z_BUF_ERROR)
		return error_create(
			EBADMSG, "its gzip data is truncated after byte %" PRIu64 " of the content",
			stream->offset + reader_get_remaining(out));
	return nullptr;
}

struct error *error_create_corrupt(uint64_t offset, const char *format, ...)
{
	scoped(buffer) struct buffer reason = {};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&reason, format, arguments);
	va_end(arguments);
	return error_create(EBADMSG, "it is corrupt at byte %" PRIu64 " (%s)", offset,
			    buffer_get_string(&reason));
}
