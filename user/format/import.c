#include "format/import.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/units.h"

struct recording import_make_recording(struct reader content, uint64_t realtime_ns)
{
	/* Recordings with equal clock offsets count as copies, so the content selects the offset.
	 */
	uint64_t start_ns = 1 + (XXH3_64bits(content.at, reader_get_remaining(&content)) >> 16);

	return (struct recording){.start_ns = start_ns,
				  .start_realtime_ns = realtime_ns,
				  .start_monotonic_ns = start_ns,
				  .event_name = "",
				  .host_name = "",
				  .kernel_release = "",
				  .machine = ""};
}

bool import_is_marker_name(const char *name)
{
	return strcmp(name, TRUNCATED_FRAME_NAME) == 0 || strcmp(name, LOST_FRAME_NAME) == 0 ||
	       strcmp(name, UNKNOWN_NAME) == 0;
}

frame_id import_add_frame_with_lines(struct profile *profile, struct frame frame,
				     struct source_lines lines)
{
	struct source_lines known = profile_get_lines(profile, frame.module, frame.address);
	size_t size = lines.count * sizeof(*lines.lines);
	bool has_conflict = known.count && (known.count != lines.count ||
					    memcmp(known.lines, lines.lines, size) != 0);

	/* The address is above every real one, so that `symbolize` finds nothing at it. */
	if (has_conflict || (!frame.address && lines.count))
		frame.address = UINT64_C(1) << 62 |
				XXH3_64bits_withSeed(lines.lines, size, frame.name) >> 3;
	if (frame.kind == FRAME_NATIVE)
		frame.function_start = frame.address;
	if (lines.count)
		profile_set_lines(profile, frame.module, frame.address, lines);
	return profile_add_frame(profile, &frame);
}

thread_id import_add_thread(struct profile *profile, struct process process, struct thread thread)
{
	/* Views identify a process by its pid and start time. Any time before the input's will do.
	 */
	if (!process.pid)
		process.start_ns = process.name;
	thread.process = profile_add_process(profile, &process);
	return profile_add_thread(profile, &thread);
}

static bool is_marker(const struct profile *profile, frame_id id, const char *name)
{
	const struct frame *frame = profile_get_frame(profile, id);

	return frame->kind == FRAME_MARKER &&
	       strcmp(profile_get_string(profile, frame->name), name) == 0;
}

struct error *import_send_samples(const struct input_request *request, struct sample sample,
				  uint64_t count)
{
	struct stack stack = profile_get_stack(request->profile, sample.stack);
	struct event event = {.kind = EVENT_SAMPLE, .sample = sample};

	if (stack.depth == 1 && is_marker(request->profile, stack.frames[0], LOST_FRAME_NAME))
		return sink_send(request->sink, &(struct event){.kind = EVENT_LOSS,
								.loss = {.time_ns = sample.time_ns,
									 .count = count,
									 .weight = sample.weight,
									 .thread = sample.thread,
									 .cpu = CPU_UNKNOWN,
									 .wait = sample.wait,
									 .type = sample.type}});
	event.sample.cpu = CPU_UNKNOWN;
	for (size_t i = stack.depth; i--;)
		if (is_marker(request->profile, stack.frames[i], TRUNCATED_FRAME_NAME))
			event.sample.status = i ? STACK_KERNEL_FRAME_LIMIT : STACK_TOO_DEEP;
	for (uint64_t i = 0; i < count; i++) {
		event.sample.weight = sample.weight / count + (i < sample.weight % count);
		TRY(sink_send(request->sink, &event));
	}
	return nullptr;
}

void import_warn_about_sample_limit(const struct input_request *request)
{
	log_message("warning: the counts in %s add up to over %s; totals are exact, but each stack "
		    "counts as one sample",
		    request->name, units_format_count(MAX_EXPANDED_SAMPLES).text);
}
