/* The output thread: interns and symbolizes queue entries, and sends them to the sink. */
#pragma once

#include "pipeline/native_code.h"
#include "profile/sink.h"

struct emitter;

struct emitter_options {
	/* These three are borrowed, and belong to the output thread until emitter_finish(). */
	struct native_context *natives; /* with the queue */
	struct profile *profile;
	struct sink *sink;
	struct line_service_options lines;
	uint64_t samples_per_second; /* with all CPUs busy */
};

/* Starts the thread. If the queue has an EVENT_END, the output is completed when it closes. */
[[nodiscard]] struct error *emitter_start(const struct emitter_options *options,
					  struct emitter **out);
/* Whether the sink has returned an error, after which queued events are discarded. */
bool emitter_has_failed(const struct emitter *emitter);
/*
 * Joins the thread, frees `emitter` and returns the sink's error. The queue must be closed. The
 * caller frees lines->error_message.
 */
[[nodiscard]] struct error *emitter_finish(struct emitter *emitter,
					   struct line_service_totals *lines);
