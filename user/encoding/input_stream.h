/* Buffered reading of a file or pipe, which is inflated if it is gzip data. */
#pragma once

#include <zlib.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/reader.h"

struct input_stream {
	int fd;
	gzFile file; /* zlib passes uncompressed data through */
	struct buffer buffer;
	size_t consumed_size; /* of buffer */
	uint64_t offset;      /* of the next byte, in the inflated data */
};

/* Borrows `fd`, and reads from its position. Call input_stream_release() after a failure too. */
[[nodiscard]] struct error *input_stream_init(struct input_stream *stream, int fd);
void input_stream_release(struct input_stream *stream);

/*
 * Stores the next `size` bytes in `out` without consuming them; fewer only at end of file. They are
 * valid until the next peek.
 */
[[nodiscard]] struct error *input_stream_peek(struct input_stream *stream, size_t size,
					      struct reader *out);
/* Peeks at all remaining bytes. Fails past `max_size`, or if the gzip data is truncated. */
[[nodiscard]] struct error *input_stream_peek_all(struct input_stream *stream, size_t max_size,
						  struct reader *out);

/* `size` must not exceed the result of the last peek. */
static inline void input_stream_consume(struct input_stream *stream, size_t size)
{
	stream->consumed_size += size;
	stream->offset += size;
}

static inline bool input_stream_is_gzip(const struct input_stream *stream)
{
	return !gzdirect(stream->file);
}

/* Returns an EBADMSG error: "it is corrupt at byte `offset` (...)". */
[[nodiscard]] __attribute__((format(printf, 2, 3), returns_nonnull)) struct error *
error_create_corrupt(uint64_t offset, const char *format, ...);
