/* Each segment is a whole trace, and the concatenation of traces is a trace. */
#include "render/top/recent_trace.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "format/format.h"

constexpr uint64_t SEGMENT_LENGTH_NS = 30 * NS_PER_SECOND;

[[nodiscard]] static struct error *begin_segment(struct recent_trace *trace, uint64_t start_ns)
{
	struct recording recording = *trace->recording;
	int fd = memfd_create("unspool-top", MFD_CLOEXEC);
	const struct format *format;

	if (fd < 0)
		return error_from_errno("cannot create a memfd for the recent samples");
	vector_push(&trace->segments, (struct trace_segment){fd, start_ns});
	recording.start_realtime_ns += start_ns - recording.start_ns;
	recording.start_monotonic_ns += start_ns - recording.start_ns;
	recording.start_ns = start_ns;
	trace->output = output_create_from_fd(fd, "the recent samples");
	TRY(format_select("perfetto", "-", &format));
	TRY(format_create_sink(format, &(struct format_options){trace->profile, trace->output},
			       &trace->writer));
	return sink_send(trace->writer, &(struct event){EVENT_BEGIN, .begin = &recording});
}

/* Ends the current segment, begins another, and drops those that are too old. */
[[nodiscard]] static struct error *rotate_segments(struct recent_trace *trace)
{
	uint64_t end_ns = trace->flushed_until_ns;
	scoped(output) struct output *output = TAKE(trace->output);
	scoped(sink) struct sink *writer = TAKE(trace->writer);

	TRY(sink_send(writer, &(struct event){EVENT_END, .end_ns = end_ns}));
	TRY(sink_signal(writer, EVENT_FINISH));
	while (trace->segments.count > 1 &&
	       trace->segments.items[1].start_ns + SEGMENT_LENGTH_NS <= end_ns) {
		close(trace->segments.items[0].fd);
		memmove(trace->segments.items, trace->segments.items + 1,
			--trace->segments.count * sizeof(struct trace_segment));
	}
	return begin_segment(trace, end_ns);
}

struct error *recent_trace_accept(struct recent_trace *trace, const struct event *event)
{
	if (event->kind == EVENT_BEGIN && !trace->recording) {
		trace->recording = recording_copy(event->begin);
		trace->flushed_until_ns = event->begin->start_ns;
		return begin_segment(trace, event->begin->start_ns);
	}
	if (!trace->writer || event->kind == EVENT_BEGIN || event->kind == EVENT_END ||
	    event->kind == EVENT_FINISH)
		return nullptr;
	if (event->kind != EVENT_FLUSH)
		return sink_send(trace->writer, event);
	trace->flushed_until_ns = MAX(trace->flushed_until_ns, event->flushed_until_ns);
	if (trace->flushed_until_ns - trace->segments.items[trace->segments.count - 1].start_ns <
	    SEGMENT_LENGTH_NS)
		return sink_send(trace->writer, event);
	return rotate_segments(trace);
}

[[nodiscard]] static struct error *copy_segment(int fd, struct output *output)
{
	char bytes[64 << 10];
	ssize_t size;

	for (off_t offset = 0; (size = pread(fd, bytes, sizeof(bytes), offset)) > 0; offset += size)
		TRY(output_write(output, bytes, size));
	return size ? error_from_errno("cannot read the recent samples") : nullptr;
}

struct error *recent_trace_save(struct recent_trace *trace, const char *path, uint64_t *length_ns)
{
	scoped(output) struct output *output = nullptr;

	TRY(output_create(path, &output));
	TRY(rotate_segments(trace));
	for (size_t i = 0; i + 1 < trace->segments.count; i++)
		TRY(copy_segment(trace->segments.items[i].fd, output));
	*length_ns = trace->flushed_until_ns - trace->segments.items[0].start_ns;
	return output_publish(output);
}

void recent_trace_deinit(struct recent_trace *trace)
{
	sink_destroy(trace->writer);
	output_destroy(trace->output);
	vector_for_each(segment, &trace->segments)
		close(segment->fd);
	vector_deinit(&trace->segments);
	recording_destroy(trace->recording);
}
