#include "format/perfetto/decoder.h"

#include <stdlib.h>

#include "base/alloc.h"

enum {
	INITIAL_ARENA_SIZE = 64 << 10,
	MAX_ARENA_SIZE = 64 << 20,
	INITIAL_CAPACITY = 64,
	ONE_BYTE_IDS = 16
};
enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES, WIRE_FIXED32 = 5 };

static inline uint64_t read_varint(struct reader *input)
{
	const uint8_t *cursor = input->at;

	/* Nearly every number has one or two bytes, in no order that a branch could predict. */
	if (reader_get_remaining(input) >= 2 && !(cursor[0] & cursor[1] & 0x80)) {
		unsigned is_long = cursor[0] >> 7;

		input->at += 1 + is_long;
		return (cursor[0] & 0x7f) | (cursor[1] << 7) * is_long;
	}
	return reader_read_uleb(input);
}

static inline void skip_value(struct reader *input, uint64_t tag)
{
	switch (tag & 7) {
	case WIRE_VARINT:
		read_varint(input);
		break;
	case WIRE_FIXED64:
		reader_read_u64(input);
		break;
	case WIRE_BYTES:
		reader_read_bytes(input, read_varint(input));
		break;
	case WIRE_FIXED32:
		reader_read_u32(input);
		break;
	default:
		reader_fail(input);
	}
}

struct reader decoder_read_field(struct reader *input)
{
	struct reader field = *input;

	skip_value(input, read_varint(input));
	field.end = input->at;
	return field;
}

/* If the arena is full, returns nullptr and leaves `used` above `size`. */
static inline void *allocate_bytes(struct decoder *decoder, size_t size)
{
	size_t start = decoder->used;

	decoder->used += roundup(size, sizeof(uint64_t));
	return decoder->used <= decoder->size ? decoder->memory + start : nullptr;
}

static void *unpack_message(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
			    const uint8_t *bytes, size_t size);

static inline enum wire_type get_wire_type(ProtobufCType type)
{
	if (type == PROTOBUF_C_TYPE_BYTES || type == PROTOBUF_C_TYPE_MESSAGE)
		return WIRE_BYTES;
	return type == PROTOBUF_C_TYPE_DOUBLE || type == PROTOBUF_C_TYPE_FIXED64 ? WIRE_FIXED64 :
										   WIRE_VARINT;
}

static inline __attribute__((always_inline)) void read_value(struct decoder *decoder,
							     const ProtobufCFieldDescriptor *field,
							     struct reader *input, void *value)
{
	if (get_wire_type(field->type) == WIRE_FIXED64) {
		*(uint64_t *)value = reader_read_u64(input);
		return;
	}

	uint64_t number = read_varint(input);
	const uint8_t *bytes;

	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		bytes = reader_read_bytes(input, number);
		*(void **)value =
			bytes ? unpack_message(decoder, field->descriptor, bytes, number) : nullptr;
		if (!*(void **)value)
			reader_fail(input);
		break;
	case PROTOBUF_C_TYPE_BYTES:
		*(ProtobufCBinaryData *)value =
			(ProtobufCBinaryData){number, (uint8_t *)reader_read_bytes(input, number)};
		break;
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_UINT64:
		*(uint64_t *)value = number;
		break;
	default:
		*(uint32_t *)value = MIN(number, UINT32_MAX);
	}
}

/* Returns the allocated capacity of a repeated field that has `count` elements. */
static inline size_t get_capacity(size_t count)
{
	return count <= INITIAL_CAPACITY ? INITIAL_CAPACITY :
					   (size_t)2 << (63 - __builtin_clzll(count - 1));
}

/* Adds an element to a repeated field. They take 8 bytes each, or 16 if they are bytes. */
static inline void *add_item(struct decoder *decoder, char **items, size_t *count, size_t item_size)
{
	if (!*count || *count == get_capacity(*count)) {
		char *larger = allocate_bytes(decoder, get_capacity(*count + 1) * item_size);

		if (!larger)
			return nullptr;
		*items = *count ? memcpy(larger, *items, *count * item_size) : larger;
	}
	return *items + (*count)++ * item_size;
}

/* Fast path for frame ids, most of a trace: reads while the varints have one or two bytes. */
static size_t read_short_varints(struct reader *input, uint8_t tag, uint64_t *numbers,
				 size_t capacity)
{
	const uint8_t *cursor = input->at;
	size_t count = 0;

	for (capacity = MIN(capacity, reader_get_remaining(input) / 3);
	     count < capacity && cursor[0] == tag; count++) {
		if (cursor[1] < 0x80) {
			numbers[count] = cursor[1];
			cursor += 2;
		} else if (cursor[2] < 0x80) {
			numbers[count] = (cursor[1] & 0x7f) | cursor[2] << 7;
			cursor += 3;
		} else {
			break;
		}
	}
	input->at = cursor;
	return count;
}

static inline void read_repeated(struct decoder *decoder, const ProtobufCFieldDescriptor *field,
				 struct reader *input, char *message)
{
	size_t *count = (size_t *)(message + field->quantifier_offset);
	uint64_t *item = add_item(
		decoder, (char **)(message + field->offset), count,
		field->type == PROTOBUF_C_TYPE_BYTES ? sizeof(ProtobufCBinaryData) : sizeof(*item));

	if (!item) {
		reader_fail(input);
		return;
	}
	read_value(decoder, field, input, item);
	if (field->type == PROTOBUF_C_TYPE_UINT64 && field->id < ONE_BYTE_IDS)
		*count += read_short_varints(input, field->id << 3, item + 1,
					     get_capacity(*count) - *count);
}

/* The depth of recursion is the schema's, in which no message contains itself. */
static void *unpack_message(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
			    const uint8_t *bytes, size_t size)
{
	struct reader input = {bytes, bytes + size};
	const ProtobufCFieldDescriptor *field = type->fields, *last = field + type->n_fields - 1;
	char *message = allocate_bytes(decoder, type->sizeof_message);

	if (!message)
		return nullptr;
	memset(message, 0, type->sizeof_message);
	while (reader_get_remaining(&input)) {
		uint64_t tag = read_varint(&input), id = tag >> 3;

		/* Both the descriptors and, as a rule, the input are in order of number. */
		if (id < field->id)
			field = type->fields;
		while (field->id < id && field < last)
			field++;
		if (!id || (field->id == id && (tag & 7) != get_wire_type(field->type)))
			return nullptr;
		if (field->id != id) {
			skip_value(&input, tag);
		} else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			read_repeated(decoder, field, &input, message);
		} else {
			read_value(decoder, field, &input, message + field->offset);
			/* A oneof's case is the number, and has_FIELD is true with any. */
			if (field->quantifier_offset)
				*(uint32_t *)(message + field->quantifier_offset) = id;
		}
	}
	return input.failed ? nullptr : message;
}

void *decoder_unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
		     struct reader input)
{
	for (;;) {
		decoder->used = 0;

		void *message =
			unpack_message(decoder, type, input.at, reader_get_remaining(&input));

		if (decoder->used <= decoder->size || decoder->size >= MAX_ARENA_SIZE)
			return message;
		free(decoder->memory);
		decoder->size = MAX(INITIAL_ARENA_SIZE, decoder->size * 4);
		decoder->memory = alloc_resize(nullptr, decoder->size, 1);
	}
}

void decoder_release(struct decoder *decoder)
{
	free(decoder->memory);
	*decoder = (struct decoder){0};
}
