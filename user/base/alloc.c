#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void alloc_fail(void)
{
	fputs("unspool: out of memory\n", stderr);
	_exit(EXIT_FAILURE);
}

static void *check_allocation(void *memory)
{
	if (!memory)
		alloc_fail();
	return memory;
}

void *alloc_zeroed(size_t count, size_t size)
{
	return check_allocation(calloc(MAX(count, 1), MAX(size, 1)));
}

void *alloc_resize(void *old, size_t count, size_t size)
{
	return check_allocation(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

void *alloc_copy(const void *data, size_t size)
{
	char *copy = check_allocation(malloc(size + 1));

	if (size)
		memcpy(copy, data, size);
	copy[size] = '\0';
	return copy;
}

char *alloc_string(const char *text)
{
	return check_allocation(strdup(text));
}

char *alloc_printf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	return check_allocation(length < 0 ? nullptr : text);
}
