/* Shared by the readers of aggregated formats, which have a total for each stack and no times. */
#pragma once

#include "format/input.h"

constexpr size_t MAX_IMPORT_SIZE = 1 << 30;
constexpr size_t MAX_IMPORT_DEPTH = 1 << 16;
/* Up to this many samples are sent one by one. Past it, each row becomes one sample. */
constexpr uint64_t MAX_EXPANDED_SAMPLES = 1 << 22;

#define UNKNOWN_NAME "[unknown]"

/* Returns a recording without types, for the input `content`. 0 is an unknown `realtime_ns`. */
struct recording import_make_recording(struct reader content, uint64_t realtime_ns);
/* Whether `name` is that of a marker frame, such as "[truncated]". */
bool import_is_marker_name(const char *name);
/*
 * Adds a native or JIT `frame` with `lines`. Lines are keyed by address, so a frame whose address
 * is 0, or has other lines already, gets a synthetic one.
 */
frame_id import_add_frame_with_lines(struct profile *profile, struct frame frame,
				     struct source_lines lines);
/* Sets the process of `thread`. Processes without a pid are told apart by name. */
thread_id import_add_thread(struct profile *profile, struct process process, struct thread thread);
/* Sends `count` samples that share the weight of `sample`, or a loss if its stack is "[lost]". */
[[nodiscard]] struct error *import_send_samples(const struct input_request *request,
						struct sample sample, uint64_t count);
void import_warn_about_sample_limit(const struct input_request *request);
