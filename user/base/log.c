#include "base/log.h"

#include "base/log_queue.h"
#include "base/text.h"

static bool verbose;

void log_set_verbose(void)
{
	verbose = true;
}

__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list args)
{
	scoped(buffer) struct buffer message = {0};
	scoped(buffer) struct buffer line = {0};

	buffer_vprintf(&message, format, args);
	text_append_printable(&line, message.data, message.size);
	if (!log_queue_push(buffer_get_string(&line)))
		fprintf(stderr, "unspool: %s\n", buffer_get_string(&line));
}

void log_message(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(format, args);
	va_end(args);
}

void log_debug(const char *format, ...)
{
	va_list args;

	if (!verbose)
		return;
	va_start(args, format);
	print_line(format, args);
	va_end(args);
}

void log_debug_lines(const char *text)
{
	for (size_t length; *text; text += length + (text[length] != 0)) {
		length = strcspn(text, "\n");
		log_debug("%.*s", (int)length, text);
	}
}

bool log_debug_error(struct error *err)
{
	if (!err)
		return false;
	log_debug("%s", err->message);
	error_destroy(err);
	return true;
}
