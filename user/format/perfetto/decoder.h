/*
 * Fills protobuf-c's structures from their descriptors, faster than its own unpacking: bytes are
 * not copied, and nothing is freed. Supports only the field types that traces use. A missing
 * `required` field is zero.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/reader.h"

/* A zeroed decoder is ready. */
struct decoder {
	char *memory;
	size_t size;
	size_t used;
};

/*
 * Returns nullptr if `input` is malformed or needs over 64 MiB. The message points into `input`,
 * and is valid until the next call.
 */
void *decoder_unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
		     struct reader input);
void decoder_release(struct decoder *decoder);

/* Advances `input` by one field. Returns a reader of that field, including its tag. */
struct reader decoder_read_field(struct reader *input);
