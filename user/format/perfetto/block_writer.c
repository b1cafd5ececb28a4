#include "format/perfetto/block_writer.h"

#include <libdeflate.h>

enum {
	BLOCK_FLUSH_SIZE = 128 << 10,
	MAX_BLOCK_SIZE = 500 << 10, /* Perfetto requires under 512 KB */
};

/* Appends `packet` with its tag and length prefix. */
static void append_packet(struct buffer *out, Perfetto__TracePacket *packet)
{
	Perfetto__Trace framed = PERFETTO(trace, .packet = packet);

	message_append(out, &framed.base);
}

void block_writer_init(struct block_writer *writer, struct output *output,
		       enum compression_level compression_level)
{
	*writer = (struct block_writer){
		.output = output, .compressor = libdeflate_alloc_compressor(compression_level)};
	if (!writer->compressor)
		alloc_fail();
}

void block_writer_deinit(struct block_writer *writer)
{
	libdeflate_free_compressor(writer->compressor);
	error_destroy(writer->error);
	buffer_release(&writer->packets);
	buffer_release(&writer->held);
	buffer_release(&writer->compressed);
	buffer_release(&writer->block);
}

static void drain_buffer(struct block_writer *writer, struct buffer *buffer)
{
	if (!writer->error)
		writer->error = output_drain(writer->output, buffer);
	buffer->size = 0;
}

void block_writer_flush_plain(struct block_writer *writer)
{
	drain_buffer(writer, &writer->packets);
}

void block_writer_flush(struct block_writer *writer)
{
	struct buffer *packets = &writer->packets;

	if (!packets->size)
		return;
	if (packets->size > MAX_BLOCK_SIZE) {
		block_writer_flush_plain(writer);
		return;
	}

	size_t capacity = libdeflate_zlib_compress_bound(writer->compressor, packets->size);
	void *compressed = buffer_reserve(&writer->compressed, capacity);
	size_t size = libdeflate_zlib_compress(writer->compressor, packets->data, packets->size,
					       compressed, capacity);

	packets->size = 0;
	append_packet(&writer->block, PACKET(DATA(COMPRESSED_PACKETS, compressed_packets,
						  make_bytes(compressed, size))));
	drain_buffer(writer, &writer->block);
}

static void flush_if_full(struct block_writer *writer)
{
	if (writer->packets.size >= BLOCK_FLUSH_SIZE)
		block_writer_flush(writer);
}

void block_writer_add(struct block_writer *writer, Perfetto__TracePacket *packet)
{
	append_packet(writer->is_holding ? &writer->held : &writer->packets, packet);
	flush_if_full(writer);
}

void block_writer_add_held(struct block_writer *writer)
{
	buffer_append(&writer->packets, writer->held.data, writer->held.size);
	writer->held.size = 0;
	flush_if_full(writer);
}
