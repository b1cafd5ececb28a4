/*
 * Connects a record source to a sink: the dispatcher on the calling thread (the drain thread), the
 * I/O workers, the queue and the output thread. The order of calls is create, begin, any number of
 * polls and flushes, end, finish, destroy.
 */
#pragma once

#include "pipeline/dispatcher.h"

struct pipeline_options {
	struct dispatcher_options input;
	/* Both are borrowed, and belong to the output thread until pipeline_finish(). */
	struct profile *profile;
	struct sink *sink;
	struct debug_search debug_search;
	bool names_locks; /* read the symbols of variables too */
	struct line_service_options lines;
	uint64_t samples_per_second; /* with all CPUs busy */
};

struct pipeline {
	struct dispatcher *dispatcher;
	struct native_context natives; /* with the I/O workers and the queue */
	struct emitter *emitter;
	struct intern_table *diagnostics;
};

[[nodiscard]] struct error *pipeline_create(const struct pipeline_options *options,
					    struct pipeline **out);
/* Sends EVENT_BEGIN. Borrows `recording` until pipeline_finish(). */
void pipeline_begin(struct pipeline *pipeline, const struct recording *recording);
/* Processes one batch of records. */
[[nodiscard]] struct error *pipeline_poll(struct pipeline *pipeline, struct batch_summary *summary);
/* Sends EVENT_FLUSH. `until_ns` must not exceed the result of dispatcher_report_losses(). */
void pipeline_flush(struct pipeline *pipeline, uint64_t until_ns);
/* Sends the deferred samples, the losses and EVENT_END. Without it the output is not completed. */
void pipeline_end(struct pipeline *pipeline, uint64_t end_ns);
/* Whether the sink has returned an error, after which further events are discarded. */
bool pipeline_has_failed(const struct pipeline *pipeline);
/*
 * Joins the output thread, and returns the sink's error. Sets `child_cpu_ns` to the CPU time of the
 * process that reads DWARF.
 */
[[nodiscard]] struct error *pipeline_finish(struct pipeline *pipeline, uint64_t *child_cpu_ns);
/* If an I/O worker is blocked in a file system, it adds a diagnostic and frees nothing. */
void pipeline_destroy(struct pipeline *pipeline);
