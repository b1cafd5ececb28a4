#include "format/input.h"

#include <fcntl.h>

#include "format/trace_reader.h"

/* Forwards events, and records a sink error so that it is not attributed to the file. */
struct error_tracking_sink {
	struct sink sink;
	struct sink *next;
	bool failed;
};

static struct error *forward_event(struct sink *sink, const struct event *event)
{
	struct error_tracking_sink *tracker = container_of(sink, struct error_tracking_sink, sink);
	struct error *err = sink_send(tracker->next, event);

	tracker->failed = err;
	return err;
}

[[nodiscard]] static struct error *read_detected_format(const struct input_request *request)
{
	struct reader prefix;

	TRY(input_stream_peek(request->stream, INPUT_PREFIX_SIZE, &prefix));
	registry_for_each(format, input_format) {
		if (!(*format)->matches(prefix))
			continue;
		if (request->options->accepts_only_traces)
			return error_create(EINVAL,
					    "expected an unspool trace, got %s; 'unspool convert' "
					    "makes a trace of it",
					    (*format)->name);
		if (request->options->needs_timestamps && !(*format)->has_timestamps)
			return error_create(EINVAL,
					    "--from and --to need the time of each sample, which "
					    "the %s format does not store",
					    (*format)->name);
		return (*format)->read(request);
	}
	return trace_read_request(request);
}

/* Sets the stream of `request`. */
[[nodiscard]] static struct error *read_input(int fd, struct input_request request)
{
	scoped(input_stream) struct input_stream stream = {};
	struct error_tracking_sink tracker = {
		{.accept = forward_event, .streams = request.sink->streams}, request.sink};

	request.stream = &stream;
	request.sink = &tracker.sink;

	struct error *err = input_stream_init(&stream, fd) ?: read_detected_format(&request);

	return err && !tracker.failed ? error_wrap(err, "cannot read %s", request.name) : err;
}

struct error *input_read(int fd, const char *name, const struct input_options *options,
			 struct profile *profile, struct sink *sink)
{
	return read_input(
		fd, (struct input_request){
			    .name = name, .options = options, .profile = profile, .sink = sink});
}

struct error *input_read_path(const char *path, const struct input_options *options,
			      struct profile *profile, struct sink *sink)
{
	if (strcmp(path, "-") == 0)
		return input_read(STDIN_FILENO, "standard input", options, profile, sink);

	scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_from_errno("cannot open %s", path);
	return input_read(fd, path, options, profile, sink);
}

struct header_sink {
	struct sink sink;
	struct recording *recording;
};

static struct error *copy_header(struct sink *sink, const struct event *event)
{
	if (event->kind == EVENT_BEGIN)
		container_of(sink, struct header_sink, sink)->recording =
			recording_copy(event->begin);
	return nullptr;
}

struct error *input_read_header(int fd, const char *name, const struct input_options *options,
				struct recording **out)
{
	scoped(profile) struct profile *profile = profile_create();
	struct header_sink header = {.sink.accept = copy_header};
	struct error *err = read_input(fd, (struct input_request){.name = name,
								  .options = options,
								  .profile = profile,
								  .sink = &header.sink,
								  .stops_after_header = true});

	if (err)
		recording_destroy(TAKE(header.recording));
	*out = header.recording;
	return err;
}
