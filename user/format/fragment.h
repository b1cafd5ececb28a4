/*
 * Protobuf messages written in fragments. Encoded messages of one type merge when concatenated, so
 * a long message is written an entry at a time, and a part that recurs is encoded only once.
 */
#pragma once

#include "encoding/encoder.h"
#include "encoding/stream.h"

/* Starts an initializer of a message whose other fields are absent unless they are named. */
#define MESSAGE(name) .base = PROTOBUF_C_MESSAGE_INIT(&name##__descriptor)

/* A message that holds only one entry of a repeated field. */
#define FRAGMENT_WITH(Type, name, field, ...) \
	(&(Type){MESSAGE(name), .n_##field = 1, .field = (typeof(__VA_ARGS__)[]){__VA_ARGS__}}.base)

/* Writes `message` as a fragment of the outermost message. */
static inline void fragment_write(struct stream *stream, const ProtobufCMessage *message)
{
	message_append(&stream->pending, message);
	stream_write_if_full(stream);
}

/* Looks up a field's number, for the functions below. */
static inline uint32_t fragment_get_field_number(const ProtobufCMessageDescriptor *message,
						 const char *name)
{
	return protobuf_c_message_descriptor_get_field_by_name(message, name)->id;
}

/* Starts a field that holds a message, whose size bytes of fragments must follow. */
static inline void fragment_begin_field(struct buffer *out, uint32_t field, size_t size)
{
	varint_append(out, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	varint_append(out, size);
}

/* Moves the fragments gathered in content into a field. */
static inline void fragment_move_to_field(struct buffer *out, uint32_t field,
					  struct buffer *content)
{
	fragment_begin_field(out, field, content->size);
	buffer_append(out, content->data, content->size);
	content->size = 0;
}

/* Moves `content` into a field of the outermost message, in chunks to avoid a full copy. */
static inline void fragment_write_field(struct stream *stream, uint32_t field,
					struct buffer *content)
{
	fragment_begin_field(&stream->pending, field, content->size);
	stream_write(stream, content);
	content->size = 0;
}

struct fragment {
	const char *data;
	size_t size;
};

struct fragment_range {
	size_t start;
	uint32_t size;
	bool is_committed;
};

/* Fragments by dense id. Append to `bytes`, then commit. A zeroed cache is empty. */
struct fragment_cache {
	struct buffer bytes;
	size_t committed_size;
	VECTOR(struct fragment_range) ranges;
};

static inline bool fragment_cache_has(const struct fragment_cache *cache, uint32_t id)
{
	return id < cache->ranges.count && cache->ranges.items[id].is_committed;
}

/* Valid until the cache grows. */
static inline struct fragment fragment_cache_get(const struct fragment_cache *cache, uint32_t id)
{
	const struct fragment_range *range = &cache->ranges.items[id];

	return (struct fragment){cache->bytes.data + range->start, range->size};
}

static inline struct fragment fragment_cache_commit(struct fragment_cache *cache, uint32_t id)
{
	buffer_reserve(&cache->bytes, 0); /* so that even an empty fragment has an address */
	*vector_get_or_extend(&cache->ranges, id) = (struct fragment_range){
		cache->committed_size, cache->bytes.size - cache->committed_size, true};
	cache->committed_size = cache->bytes.size;
	return fragment_cache_get(cache, id);
}

static inline void fragment_cache_deinit(struct fragment_cache *cache)
{
	buffer_release(&cache->bytes);
	free(cache->ranges.items);
}
