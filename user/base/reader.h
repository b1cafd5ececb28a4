/*
 * The one bounds-checked reader of little-endian binary data. An out-of-bounds read returns 0 and
 * sets `failed`, which stays set, so a parser may check once after several reads.
 */
#pragma once

#include <stdint.h>
#include <string.h>

struct reader {
	const uint8_t *at;
	const uint8_t *end;
	bool failed;
};

static inline struct reader reader_make(const void *data, size_t size)
{
	const uint8_t *start = data ? data : "";

	return (struct reader){.at = start, .end = start + size};
}

static inline size_t reader_get_remaining(const struct reader *reader)
{
	return reader->end - reader->at;
}

static inline void reader_fail(struct reader *reader)
{
	reader->at = reader->end;
	reader->failed = true;
}

/* Advances `reader` by `size` bytes. Returns the previous position, or nullptr if fewer remain. */
static inline const void *reader_read_bytes(struct reader *reader, uint64_t size)
{
	const uint8_t *start = reader->at;

	if (size > reader_get_remaining(reader)) {
		reader_fail(reader);
		return nullptr;
	}
	reader->at += size;
	return start;
}

/* Advances `reader` by `size` bytes, and returns a reader limited to those bytes. */
static inline struct reader reader_read_slice(struct reader *reader, uint64_t size)
{
	const void *start = reader_read_bytes(reader, size);
	struct reader slice = reader_make(start, start ? size : 0);

	slice.failed = reader->failed;
	return slice;
}

/* If the next bytes equal the string `bytes`, advances past them and returns true. */
static inline bool reader_skip_prefix(struct reader *reader, const char *bytes)
{
	size_t size = strlen(bytes);

	return reader_get_remaining(reader) >= size && memcmp(reader->at, bytes, size) == 0 &&
	       reader_read_bytes(reader, size);
}

/* Reads an unsigned integer of `size` bytes, from 1 to 8. */
static inline uint64_t reader_read_unsigned(struct reader *reader, size_t size)
{
	const void *bytes = reader_read_bytes(reader, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

static inline uint8_t reader_read_u8(struct reader *reader)
{
	return reader_read_unsigned(reader, 1);
}

static inline uint16_t reader_read_u16(struct reader *reader)
{
	return reader_read_unsigned(reader, 2);
}

static inline uint32_t reader_read_u32(struct reader *reader)
{
	return reader_read_unsigned(reader, 4);
}

static inline uint64_t reader_read_u64(struct reader *reader)
{
	return reader_read_unsigned(reader, 8);
}

static inline uint64_t reader_read_leb128(struct reader *reader, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
		/* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): checked against `end` */
		uint8_t byte = *reader->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	reader_fail(reader);
	return 0;
}

/* Reads an unsigned LEB128 value, which is also protobuf's varint encoding. */
static inline uint64_t reader_read_uleb(struct reader *reader)
{
	return reader_read_leb128(reader, false);
}

static inline int64_t reader_read_sleb(struct reader *reader)
{
	return (int64_t)reader_read_leb128(reader, true);
}

/* Reads a NUL-terminated string. Returns "" on failure. */
static inline const char *reader_read_string(struct reader *reader)
{
	size_t length = strnlen((const char *)reader->at, reader_get_remaining(reader));
	const char *text = reader_read_bytes(reader, length + 1);

	return text ? text : "";
}
