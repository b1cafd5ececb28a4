#include "base/buffer.h"

enum { INITIAL_FORMAT_SIZE = 128 };

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
	va_list args_copy;

	va_copy(args_copy, args);
	int length = vsnprintf(buffer_reserve(buffer, INITIAL_FORMAT_SIZE), INITIAL_FORMAT_SIZE,
			       format, args_copy);
	va_end(args_copy);
	if (length < 0)
		alloc_fail();
	if (length >= INITIAL_FORMAT_SIZE)
		vsnprintf(buffer_reserve(buffer, length + 1UL), length + 1UL, format, args);
	buffer->size += length;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	buffer_vprintf(buffer, format, args);
	va_end(args);
}
