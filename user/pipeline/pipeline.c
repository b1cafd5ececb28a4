#include "pipeline/pipeline.h"

#include "base/memory_budget.h"
#include "base/units.h"
#include "pipeline/emitter.h"

constexpr char BLOCKED_WORKER_DIAGNOSTIC[] =
	"a target's file is still being read or closed; if unspool does not exit, a FUSE server "
	"is not answering, and must be ended";

DEFINE_SCOPED(pipeline)

static void add_diagnostic(struct pipeline *pipeline, const char *line)
{
	intern_add(pipeline->diagnostics, line, strlen(line));
}

struct error *pipeline_create(const struct pipeline_options *options, struct pipeline **out)
{
	scoped(pipeline) struct pipeline *pipeline = NEW(struct pipeline);
	struct emitter_options emitter_options = {
		.natives = &pipeline->natives,
		.profile = options->profile,
		.sink = options->sink,
		.lines = options->lines,
		.samples_per_second = options->samples_per_second,
	};

	pipeline->diagnostics = options->input.diagnostics;
	pipeline->natives.queue = queue_create(options->input.source->can_block);
	pipeline->natives.debug_search = options->debug_search;
	pipeline->natives.names_locks = options->names_locks;
	TRY(io_worker_pool_create(&pipeline->natives.io_worker_pool));
	TRY(emitter_start(&emitter_options, &pipeline->emitter));
	pipeline->dispatcher = dispatcher_create(&options->input, &pipeline->natives);
	*out = TAKE(pipeline);
	return nullptr;
}

void pipeline_begin(struct pipeline *pipeline, const struct recording *recording)
{
	queue_push_event(pipeline->natives.queue,
			 (struct event){.kind = EVENT_BEGIN, .begin = recording});
	queue_publish(pipeline->natives.queue, true);
}

struct error *pipeline_poll(struct pipeline *pipeline, struct batch_summary *summary)
{
	TRY(dispatcher_poll(pipeline->dispatcher, summary));
	queue_publish(pipeline->natives.queue, false);
	return nullptr;
}

void pipeline_flush(struct pipeline *pipeline, uint64_t until_ns)
{
	queue_push_event(pipeline->natives.queue,
			 (struct event){.kind = EVENT_FLUSH, .flushed_until_ns = until_ns});
	queue_publish(pipeline->natives.queue, true);
}

void pipeline_end(struct pipeline *pipeline, uint64_t end_ns)
{
	dispatcher_flush_deferred(pipeline->dispatcher);
	dispatcher_report_losses(pipeline->dispatcher);
	queue_push_event(pipeline->natives.queue,
			 (struct event){.kind = EVENT_END, .end_ns = end_ns});
}

bool pipeline_has_failed(const struct pipeline *pipeline)
{
	return emitter_has_failed(pipeline->emitter);
}

static void report_memory_budget(struct pipeline *pipeline)
{
	size_t budget = memory_budget_get_exceeded_limit();

	if (!budget)
		return;

	scoped(memory) char *line = alloc_printf(
		"some names and unwind data were left unread, to keep within %s of memory",
		units_format_size(budget).text);

	add_diagnostic(pipeline, line);
}

struct error *pipeline_finish(struct pipeline *pipeline, uint64_t *child_cpu_ns)
{
	struct line_service_totals lines;

	dispatcher_retire_all(pipeline->dispatcher);
	queue_close(pipeline->natives.queue);

	struct error *err = emitter_finish(TAKE(pipeline->emitter), &lines);

	if (lines.error_message)
		add_diagnostic(pipeline, lines.error_message);
	free((void *)lines.error_message);
	report_memory_budget(pipeline);
	*child_cpu_ns = lines.cpu_ns;
	return err;
}

void pipeline_destroy(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	/* A blocked worker may resume later, and its job refers to these objects. */
	if (pipeline->natives.io_worker_pool &&
	    !io_worker_pool_wait_until_idle(pipeline->natives.io_worker_pool)) {
		add_diagnostic(pipeline, BLOCKED_WORKER_DIAGNOSTIC);
		return;
	}
	io_worker_pool_destroy(pipeline->natives.io_worker_pool);
	dispatcher_destroy(pipeline->dispatcher);
	queue_destroy(pipeline->natives.queue);
	free(pipeline);
}
