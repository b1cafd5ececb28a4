/* Writes large output in chunks, uncompressed or as gzip. */
#pragma once

#include <zlib.h>

#include "base/output.h"

struct stream {
	struct buffer pending; /* append here, then call stream_write_if_full() */
	struct output *output;
	struct error *error; /* the first error; later data is discarded */
	bool compresses;
	z_stream deflater;
};

enum { STREAM_CHUNK_SIZE = 256 << 10 };

/* Borrows the output. */
void stream_init(struct stream *stream, struct output *output, bool compresses);
/* Writes the pending data. Returns the first error of the stream. */
[[nodiscard]] struct error *stream_finish(struct stream *stream);
void stream_deinit(struct stream *stream);

/* Appends `bytes` in chunks, writing each full chunk. */
void stream_write(struct stream *stream, const struct buffer *bytes);
void stream_write_pending(struct stream *stream);

static inline void stream_write_if_full(struct stream *stream)
{
	if (stream->pending.size >= STREAM_CHUNK_SIZE)
		stream_write_pending(stream);
}
