#include "encoding/encoder.h"

static inline size_t get_member_size(ProtobufCType type)
{
	switch (type) {
	case PROTOBUF_C_TYPE_BYTES:
		return sizeof(ProtobufCBinaryData);
	case PROTOBUF_C_TYPE_BOOL:
	case PROTOBUF_C_TYPE_ENUM:
	case PROTOBUF_C_TYPE_FIXED32:
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_UINT32:
		return sizeof(uint32_t);
	default:
		return sizeof(uint64_t);
	}
}

static inline bool is_pointer(ProtobufCType type)
{
	return type == PROTOBUF_C_TYPE_MESSAGE || type == PROTOBUF_C_TYPE_STRING;
}

/* Reserves one byte for the length, which nearly always suffices. */
static inline size_t begin_length(struct buffer *out)
{
	buffer_extend(out, 1);
	return out->size;
}

static inline void end_length(struct buffer *out, size_t start)
{
	size_t size = out->size - start;

	if (size >= 0x80) {
		size_t extra = (63 - __builtin_clzll(size)) / 7;

		buffer_extend(out, extra);
		memmove(out->data + start + extra, out->data + start, size);
	}
	varint_put((uint8_t *)out->data + start - 1, size);
}

static void append_bytes(struct buffer *out, const void *data, size_t size)
{
	varint_append(out, size);
	buffer_append(out, data, size);
}

static inline ProtobufCWireType get_wire_type(ProtobufCType type)
{
	if (is_pointer(type) || type == PROTOBUF_C_TYPE_BYTES)
		return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
	if (type == PROTOBUF_C_TYPE_DOUBLE || type == PROTOBUF_C_TYPE_FIXED64)
		return PROTOBUF_C_WIRE_TYPE_64BIT;
	return type == PROTOBUF_C_TYPE_FIXED32 ? PROTOBUF_C_WIRE_TYPE_32BIT :
						 PROTOBUF_C_WIRE_TYPE_VARINT;
}

static inline __attribute__((always_inline)) void append_value(struct buffer *out,
							       ProtobufCType type,
							       const void *value)
{
	if (type == PROTOBUF_C_TYPE_UINT64 || type == PROTOBUF_C_TYPE_INT64) {
		varint_append(out, *(const uint64_t *)value);
	} else if (type == PROTOBUF_C_TYPE_UINT32) {
		varint_append(out, *(const uint32_t *)value);
	} else if (type == PROTOBUF_C_TYPE_MESSAGE) {
		size_t start = begin_length(out);

		if (*(void *const *)value)
			message_append(out, *(void *const *)value);
		end_length(out, start);
	} else if (type == PROTOBUF_C_TYPE_BYTES) {
		const ProtobufCBinaryData *bytes = value;

		append_bytes(out, bytes->data, bytes->len);
	} else if (type == PROTOBUF_C_TYPE_STRING) {
		const char *text = *(const char *const *)value ?: "";

		append_bytes(out, text, strlen(text));
	} else if (type == PROTOBUF_C_TYPE_BOOL) {
		varint_append(out, *(const protobuf_c_boolean *)value != 0);
	} else if (type == PROTOBUF_C_TYPE_INT32 || type == PROTOBUF_C_TYPE_ENUM) {
		varint_append(out, (int64_t)(*(const int32_t *)value));
	} else {
		buffer_append(out, value, get_member_size(type));
	}
}

static void append_repeated(struct buffer *out, const ProtobufCFieldDescriptor *field,
			    const char *items, size_t count)
{
	ProtobufCType type = field->type;
	uint32_t tag = field->id << 3 | get_wire_type(type);
	size_t size = get_member_size(type);

	if (field->flags & PROTOBUF_C_FIELD_FLAG_PACKED) {
		varint_append(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);

		size_t start = begin_length(out);

		for (size_t i = 0; i < count; i++)
			append_value(out, type, items + i * size);
		end_length(out, start);
	} else if (type == PROTOBUF_C_TYPE_UINT64) {
		/* Fast path for frame ids, which are most of a trace. */
		uint8_t *start = buffer_reserve(out, count * 2 * MAX_VARINT_SIZE), *cursor = start;

		for (size_t i = 0; i < count; i++)
			cursor = varint_put(varint_put(cursor, tag), ((const uint64_t *)items)[i]);
		out->size += cursor - start;
	} else {
		for (size_t i = 0; i < count; i++) {
			varint_append(out, tag);
			append_value(out, type, items + i * size);
		}
	}
}

/* Returns whether `value` is the default, which proto3 omits. */
static bool is_zero(ProtobufCType type, const void *value)
{
	if (type == PROTOBUF_C_TYPE_STRING)
		return !**(const char *const *)value;
	if (get_member_size(type) == sizeof(uint32_t))
		return !*(const uint32_t *)value;
	return !*(const uint64_t *)value;
}

/* `field` must not be repeated. */
static inline bool is_present(const ProtobufCFieldDescriptor *field, const char *message)
{
	const void *value = message + field->offset;
	uint32_t quantifier = *(const uint32_t *)(message + field->quantifier_offset);

	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		return quantifier == field->id && (!is_pointer(field->type) || *(void **)value);
	if (field->quantifier_offset)
		return quantifier;
	if (field->label == PROTOBUF_C_LABEL_REQUIRED)
		return true;
	if (is_pointer(field->type) && !*(void **)value)
		return false;
	return field->label == PROTOBUF_C_LABEL_OPTIONAL || !is_zero(field->type, value);
}

static inline __attribute__((always_inline)) void append_field(
	struct buffer *out, const ProtobufCFieldDescriptor *field, const char *message)
{
	if (field->label == PROTOBUF_C_LABEL_REPEATED) {
		size_t count = *(const size_t *)(message + field->quantifier_offset);

		if (count)
			append_repeated(out, field, *(char **)(message + field->offset), count);
	} else if (is_present(field, message)) {
		varint_append(out, field->id << 3 | get_wire_type(field->type));
		append_value(out, field->type, message + field->offset);
	}
}

void message_append(struct buffer *out, const ProtobufCMessage *message)
{
	const ProtobufCFieldDescriptor *fields = message->descriptor->fields;

	for (size_t i = 0, count = message->descriptor->n_fields; i < count; i++)
		append_field(out, &fields[i], (const char *)message);
}

void field_append_reversed(struct buffer *out, uint32_t number, const ProtobufCMessage *message)
{
	const ProtobufCFieldDescriptor *fields = message->descriptor->fields;

	varint_append(out, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);

	size_t start = begin_length(out);

	for (size_t i = message->descriptor->n_fields; i--;)
		append_field(out, &fields[i], (const char *)message);
	end_length(out, start);
}
