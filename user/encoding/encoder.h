/* Encodes protobuf messages. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"

enum { MAX_VARINT_SIZE = 10 };

static inline uint8_t *varint_put(uint8_t *cursor, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*cursor++ = value | 0x80;
	*cursor++ = value;
	return cursor;
}

static inline void varint_append(struct buffer *out, uint64_t value)
{
	uint8_t *start = buffer_reserve(out, MAX_VARINT_SIZE);

	out->size += varint_put(start, value) - start;
}

/*
 * Appends the same bytes as protobuf_c_message_pack(), in one pass instead of two. Zigzag integers,
 * floats and default values are unsupported; protos/ does not use them.
 */
void message_append(struct buffer *out, const ProtobufCMessage *message);
/* Appends `message` as field `number`, with its own fields in reverse order. */
void field_append_reversed(struct buffer *out, uint32_t number, const ProtobufCMessage *message);
