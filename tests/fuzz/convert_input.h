/* Converts an input of any format, as `unspool convert` does, and discards the output. */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "format/format.h"
#include "format/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline const char *select_format(size_t index)
{
	static const char *const formats[] = {
		"folded",  "perfetto", "perfetto-streaming", "pprof", "otlp",
		"firefox", "chromium", "perfprofd",	     "html",  "svg"};

	return formats[index % ARRAY_SIZE(formats)];
}

static inline struct sink *create_sink(const char *name, struct profile *profile,
				       struct output *output)
{
	const struct format *format = nullptr;

	error_destroy(format_select(name, "", &format));
	return format->create_sink(&(struct format_options){profile, output});
}

/* A few bytes can stand for millions of samples, which would take seconds to convert. */
struct limiting_sink {
	struct sink sink;
	struct sink *next;
	size_t event_count;
};

static inline struct error *forward_until_limit(struct sink *sink, const struct event *event)
{
	struct limiting_sink *limiter = container_of(sink, struct limiting_sink, sink);

	if (++limiter->event_count > 100'000)
		return error_create(E2BIG, "the input has over 100,000 events");
	return sink_send(limiter->next, event);
}

static inline void convert_file(int fd, const char *format)
{
	scoped(fd) int null_fd = open("/dev/null", O_WRONLY);
	scoped(output) struct output *output = output_create_from_fd(null_fd, "/dev/null");
	scoped(profile) struct profile *profile = profile_create();
	scoped(sink) struct sink *sink = create_sink(format, profile, output);
	struct limiting_sink limiter = {{.accept = forward_until_limit, .streams = sink->streams},
					sink};
	const struct input_options options = {.is_without_lines = true};

	lseek(fd, 0, SEEK_SET);
	error_destroy(input_read(fd, "input", &options, profile, &limiter.sink) ?:
			      sink_signal(sink, EVENT_FINISH));
}

static inline void convert_bytes(const uint8_t *data, size_t size, const char *format)
{
	scoped(fd) int fd = memfd_create("input", 0);

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	convert_file(fd, format);
}
