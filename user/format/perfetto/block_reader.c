#include "format/perfetto/block_reader.h"

#include <inttypes.h>
#include <libdeflate.h>

enum {
	READ_SIZE = 64 << 10,
	TYPICAL_BLOCK_SIZE = 512 << 10,
	MAX_FRAMING_SIZE = 11, /* a tag and a length */
	BLOCK_TAG = PERFETTO__TRACE_PACKET__DATA_COMPRESSED_PACKETS << 3 | 2,
};

void block_reader_init(struct block_reader *reader, struct input_stream *stream)
{
	*reader = (struct block_reader){.stream = stream,
					.block = reader_make(nullptr, 0),
					.decompressor = libdeflate_alloc_decompressor()};
	if (!reader->decompressor)
		alloc_fail();
}

void block_reader_deinit(struct block_reader *reader)
{
	libdeflate_free_decompressor(reader->decompressor);
	decoder_release(&reader->decoder);
	buffer_release(&reader->inflated);
}

struct error *block_reader_create_error(const struct block_reader *reader, const char *reason)
{
	return error_create(EBADMSG,
			    "it is corrupt at byte %" PRIu64 " (%s); head -c %" PRIu64
			    " keeps the part before",
			    reader->offset, reason, reader->offset);
}

/* A crash can leave zeros in place of the last writes: that is truncation, not corruption. */
static struct error *classify_bad_data(struct block_reader *reader, const char *reason)
{
	struct reader rest;

	do {
		TRY(input_stream_peek(reader->stream, READ_SIZE, &rest));
		input_stream_consume(reader->stream, reader_get_remaining(&rest));
		for (const uint8_t *byte = rest.at; byte < rest.end; byte++)
			if (*byte)
				return block_reader_create_error(reader, reason);
	} while (reader_get_remaining(&rest));
	reader->is_truncated = true;
	return nullptr;
}

/* Inflates the available prefix of a truncated block, with zlib: libdeflate cannot. */
static struct error *open_truncated_block(struct block_reader *reader, struct reader packet)
{
	reader->is_truncated = true;
	if (reader_read_uleb(&packet) != BLOCK_TAG || !reader_read_uleb(&packet))
		return nullptr;
	/* Trailing zeros may never have been written, and would inflate to invalid data. */
	while (reader_get_remaining(&packet) && !packet.end[-1])
		packet.end--;

	uint8_t *start = buffer_reserve(&reader->inflated, TYPICAL_BLOCK_SIZE);
	z_stream zlib = {.next_in = (Bytef *)packet.at,
			 .avail_in = reader_get_remaining(&packet),
			 .next_out = start,
			 .avail_out = TYPICAL_BLOCK_SIZE};
	int status = inflateInit(&zlib) ?: inflate(&zlib, Z_NO_FLUSH);

	inflateEnd(&zlib);
	reader->block = reader_make(start, zlib.total_out);
	if (status == Z_DATA_ERROR || (status == Z_STREAM_END && zlib.avail_in))
		return block_reader_create_error(reader, "a block with a wrong length");
	return nullptr;
}

static enum libdeflate_result inflate_block(struct block_reader *reader, ProtobufCBinaryData block,
					    size_t capacity)
{
	void *start = buffer_reserve(&reader->inflated, capacity);
	size_t size = 0;
	enum libdeflate_result result = libdeflate_zlib_decompress(
		reader->decompressor, block.data, block.len, start, capacity, &size);

	reader->block = reader_make(start, result == LIBDEFLATE_SUCCESS ? size : 0);
	return result;
}

static struct error *open_block(struct block_reader *reader, ProtobufCBinaryData block)
{
	enum libdeflate_result result = inflate_block(reader, block, TYPICAL_BLOCK_SIZE);

	if (result == LIBDEFLATE_INSUFFICIENT_SPACE)
		result = inflate_block(reader, block, MAX_PACKET_SIZE);
	if (result == LIBDEFLATE_SUCCESS)
		return nullptr;
	if (block.len && !block.data[block.len - 1])
		return classify_bad_data(reader, "a block does not inflate");
	return block_reader_create_error(reader,
					 result == LIBDEFLATE_INSUFFICIENT_SPACE ?
						 "a block inflates past the limit of 16 MiB" :
						 "a block does not inflate");
}

static const Perfetto__TracePacket *unpack_packet(struct block_reader *reader, struct reader bytes)
{
	return decoder_unpack(&reader->decoder, &perfetto__trace_packet__descriptor, bytes);
}

/* Stores an uncompressed packet in `out`, opens a block, or sets `at_end`. */
static struct error *read_from_file(struct block_reader *reader, const Perfetto__TracePacket **out,
				    bool *at_end)
{
	struct reader bytes;

	reader->offset = reader->next_offset;
	TRY(input_stream_peek(reader->stream, MAX_FRAMING_SIZE, &bytes));
	*at_end = !reader_get_remaining(&bytes);
	if (*at_end)
		return nullptr;

	const uint8_t *start = bytes.at;
	bool is_packet = *bytes.at++ == PACKET_TAG;
	uint64_t size = reader_read_uleb(&bytes);
	size_t framing = bytes.at - start;

	if (!is_packet)
		return classify_bad_data(reader, "not a packet");
	if (size > MAX_PACKET_SIZE || framing == MAX_FRAMING_SIZE)
		return block_reader_create_error(reader, "a packet is past the limit of 16 MiB");
	reader->is_truncated = bytes.failed;
	TRY(input_stream_peek(reader->stream, framing + size, &bytes));
	input_stream_consume(reader->stream, reader_get_remaining(&bytes));
	reader->next_offset += reader_get_remaining(&bytes);
	reader_read_bytes(&bytes, framing);
	if (reader_get_remaining(&bytes) < size)
		return open_truncated_block(reader, bytes);

	const Perfetto__TracePacket *packet = unpack_packet(reader, bytes);

	if (!packet)
		return bytes.end[-1] ? block_reader_create_error(reader, "a malformed packet") :
				       classify_bad_data(reader, "a malformed packet");
	if (packet->data_case == PERFETTO__TRACE_PACKET__DATA_COMPRESSED_PACKETS)
		return open_block(reader, packet->compressed_packets);
	*out = packet;
	return nullptr;
}

static struct error *read_from_block(struct block_reader *reader, const Perfetto__TracePacket **out)
{
	bool is_packet = *reader->block.at++ == PACKET_TAG;
	struct reader bytes = reader_read_slice(&reader->block, reader_read_uleb(&reader->block));

	if (bytes.failed && reader->is_truncated)
		return nullptr;
	*out = is_packet && !bytes.failed ? unpack_packet(reader, bytes) : nullptr;
	if (!*out)
		return block_reader_create_error(reader, "a malformed packet");
	if ((*out)->data_case == PERFETTO__TRACE_PACKET__DATA_COMPRESSED_PACKETS)
		return block_reader_create_error(reader, "a block inside a block");
	return nullptr;
}

struct error *block_reader_read_packet(struct block_reader *reader,
				       const Perfetto__TracePacket **out)
{
	bool at_end = false;

	*out = nullptr;
	while (!*out && !at_end) {
		if (reader_get_remaining(&reader->block))
			TRY(read_from_block(reader, out));
		else if (reader->is_truncated)
			at_end = true;
		else
			TRY(read_from_file(reader, out, &at_end));
	}
	return nullptr;
}
