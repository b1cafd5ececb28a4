/* A growable byte array. A zeroed buffer is empty. */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "base/scope.h"
#include "base/vector.h"

struct buffer {
	char *data;
	size_t size;
	size_t capacity;
};

/* Reserves `size` more bytes and returns their address. Does not change `buffer->size`. */
static inline void *buffer_reserve(struct buffer *buffer, size_t size)
{
	buffer->data = vector_grow(buffer->data, &buffer->capacity, buffer->size + size, 1);
	return buffer->data + buffer->size;
}

/* Appends `size` uninitialized bytes and returns their address. */
static inline void *buffer_extend(struct buffer *buffer, size_t size)
{
	void *start = buffer_reserve(buffer, size);

	buffer->size += size;
	return start;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	if (size)
		memcpy(buffer_extend(buffer, size), data, size);
}

static inline void buffer_append_string(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

static inline void buffer_append_char(struct buffer *buffer, char character)
{
	*(char *)buffer_extend(buffer, 1) = character;
}

/* Returns the content, NUL-terminated. Valid until `buffer` changes. */
static inline char *buffer_get_string(struct buffer *buffer)
{
	/* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the byte was just reserved */
	*(char *)buffer_reserve(buffer, 1) = '\0';
	return buffer->data;
}

static inline void buffer_release(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}

__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
							 ...);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(struct buffer *buffer, const char *format,
							  va_list args);
