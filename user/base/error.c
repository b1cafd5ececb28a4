#include "base/error.h"

#include <stdarg.h>
#include <string.h>

#include "base/buffer.h"

__attribute__((format(printf, 3, 0))) static struct error *format_error(int code, const char *cause,
									const char *format,
									va_list args)
{
	scoped(buffer) struct buffer text = {0};

	buffer_vprintf(&text, format, args);
	if (cause)
		buffer_printf(&text, ": %s", cause);

	struct error *err = alloc_zeroed(1, sizeof(*err) + text.size + 1);

	err->code = code;
	memcpy(err->message, buffer_get_string(&text), text.size);
	return err;
}

struct error *error_create(int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	struct error *err = format_error(code, nullptr, format, args);
	va_end(args);
	return err;
}

struct error *error_from_errno(const char *format, ...)
{
	int code = errno;
	va_list args;

	va_start(args, format);
	struct error *err = format_error(code, strerror(code), format, args);
	va_end(args);
	return err;
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	struct error *err = format_error(cause->code, cause->message, format, args);
	va_end(args);
	error_destroy(cause);
	return err;
}

void error_destroy(struct error *err)
{
	free(err);
}
