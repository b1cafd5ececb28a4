/* Compresses packets into zlib blocks, and outputs each block in one write. */
#pragma once

#include "base/output.h"
#include "encoding/encoder.h"
#include "format/perfetto/schema.h"

/* libdeflate's levels. Higher ones cost much time and save little. */
enum compression_level { COMPRESSION_FASTEST = 1, COMPRESSION_DEFAULT = 4 };

struct block_writer {
	struct output *output;
	struct error *error; /* the first failure; nothing is written after it */
	struct libdeflate_compressor *compressor;
	struct buffer packets;
	bool is_holding; /* packets go to `held`, so that definitions can precede them */
	struct buffer held;
	struct buffer compressed;
	struct buffer block;
};

void block_writer_init(struct block_writer *writer, struct output *output,
		       enum compression_level compression_level);
void block_writer_deinit(struct block_writer *writer);
void block_writer_add(struct block_writer *writer, Perfetto__TracePacket *packet);
void block_writer_add_held(struct block_writer *writer);
/* Compresses and writes all packets that are not held. */
void block_writer_flush(struct block_writer *writer);
/* Like block_writer_flush(), without compression. */
void block_writer_flush_plain(struct block_writer *writer);
