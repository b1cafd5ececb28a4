/* Reads the packets of a file or pipe in order, including those in compressed blocks. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "encoding/input_stream.h"
#include "format/perfetto/decoder.h"
#include "format/perfetto/schema.h"

struct block_reader {
	struct input_stream *stream;
	uint64_t offset; /* in the file, of the current block or plain packet */
	uint64_t next_offset;
	bool is_truncated; /* the file ends inside a packet */
	struct buffer inflated;
	struct reader block; /* the unread part of `inflated` */
	struct decoder decoder;
	struct libdeflate_decompressor *decompressor;
};

/* Borrows `stream`. */
void block_reader_init(struct block_reader *reader, struct input_stream *stream);
void block_reader_deinit(struct block_reader *reader);
/* `*out` is valid until the next call, and nullptr at the end. Corrupt data fails with EBADMSG. */
[[nodiscard]] struct error *block_reader_read_packet(struct block_reader *reader,
						     const Perfetto__TracePacket **out);
/* Returns an EBADMSG error with `reason` and the offset of the current packet. */
[[nodiscard]] struct error *block_reader_create_error(const struct block_reader *reader,
						      const char *reason);
