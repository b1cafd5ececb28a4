#include "encoding/stream.h"

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, MEMORY_LEVEL = 8, DEFLATED_CHUNK_SIZE = 64 << 10 };

void stream_init(struct stream *stream, struct output *output, bool compresses)
{
	*stream = (struct stream){.output = output, .compresses = compresses};
	if (compresses && deflateInit2(&stream->deflater, Z_BEST_SPEED, Z_DEFLATED,
				       GZIP_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		alloc_fail();
}

static struct error *deflate_pending(struct stream *stream, int flush)
{
	z_stream *deflater = &stream->deflater;
	Bytef chunk[DEFLATED_CHUNK_SIZE];

	deflater->next_in = (Bytef *)stream->pending.data;
	deflater->avail_in = stream->pending.size;
	do {
		deflater->next_out = chunk;
		deflater->avail_out = sizeof(chunk);
		deflate(deflater, flush);
		TRY(output_write(stream->output, chunk, sizeof(chunk) - deflater->avail_out));
	} while (!deflater->avail_out);
	return nullptr;
}

static void write_pending(struct stream *stream, int flush)
{
	if (!stream->error)
		stream->error = stream->compresses ? deflate_pending(stream, flush) :
						     output_drain(stream->output, &stream->pending);
	stream->pending.size = 0;
}

void stream_write_pending(struct stream *stream)
{
	write_pending(stream, Z_NO_FLUSH);
}

void stream_write(struct stream *stream, const struct buffer *bytes)
{
	for (size_t offset = 0; offset < bytes->size; offset += STREAM_CHUNK_SIZE) {
		buffer_append(&stream->pending, bytes->data + offset,
			      MIN(bytes->size - offset, STREAM_CHUNK_SIZE));
		stream_write_if_full(stream);
	}
}

struct error *stream_finish(struct stream *stream)
{
	write_pending(stream, Z_FINISH);
	return TAKE(stream->error);
}

void stream_deinit(struct stream *stream)
{
	if (stream->compresses)
		deflateEnd(&stream->deflater);
	error_destroy(stream->error);
	buffer_release(&stream->pending);
}
