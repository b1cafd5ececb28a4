/* Reads perf.data: its records are unwound and symbolized like those of a live recording. */
#include "base/file_limit.h"
#include "base/log.h"
#include "base/units.h"
#include "format/input.h"
#include "pipeline/pipeline.h"
#include "source/perf_data/source.h"

constexpr size_t MAX_LISTED_FILES = 5;

/* Receives the pipeline's events, and notes which files the samples needed. */
struct perf_reader {
	struct sink sink;
	const struct input_request *request;
	struct intern_table module_paths;
};

static void note_modules(struct perf_reader *reader)
{
	const struct profile *profile = reader->request->profile;

	for (module_id id = 1; id <= intern_get_count(&profile->modules); id++) {
		const char *path =
			profile_get_string(profile, profile_get_module(profile, id)->path);

		intern_add(&reader->module_paths, path, strlen(path));
	}
}

static struct error *forward_event(struct sink *sink, const struct event *received)
{
	struct perf_reader *reader = container_of(sink, struct perf_reader, sink);
	struct event event = *received;

	if (event.kind == EVENT_SAMPLE) {
		if (event.sample.cpu == PERF_CPU_UNKNOWN)
			event.sample.cpu = CPU_UNKNOWN;
	} else if (event.kind == EVENT_LOSS) {
		event.loss.cpu = CPU_UNKNOWN;
	} else if (event.kind == EVENT_CLEAR || event.kind == EVENT_END) {
		note_modules(reader);
	}
	/* More inputs may follow. */
	return event.kind == EVENT_FINISH ? nullptr : sink_send(reader->request->sink, &event);
}

static void warn_about_files(const struct perf_reader *reader, const struct perf_source *perf)
{
	size_t count = 0;

	for (uint32_t id = 1; id <= intern_get_count(&reader->module_paths); id++) {
		const char *path = intern_get_key(&reader->module_paths, id);
		const char *reason = perf_binaries_get_failure(&perf->binaries, path);

		if (reason && ++count <= MAX_LISTED_FILES)
			log_message("warning: cannot use %s: %s", path, reason);
	}
	if (count)
		log_message(
			"warning: %zu file%s no names or unwind data in %s; unpack the output of "
			"'perf archive' in ~/.debug, or give --debug-dir",
			count, count == 1 ? " has" : "s have", reader->request->name);
}

static void log_warnings(const struct perf_reader *reader, const struct perf_source *perf,
			 const struct intern_table *diagnostics)
{
	const char *name = reader->request->name;

	for (uint32_t id = 1; id <= intern_get_count(diagnostics); id++)
		log_message("warning: %s", (const char *)intern_get_key(diagnostics, id));
	warn_about_files(reader, perf);
	if (kernel_symbols_are_missing(&perf->kernel))
		log_message("warning: the kernel's frames have no names: its symbols are not in "
			    "~/.debug, and /proc/kallsyms is restricted or another kernel's");
	if (perf->file.is_unfinished)
		log_message("warning: perf did not finish %s; read its complete records", name);
	if (perf->ignored_sample_count)
		log_message("warning: skipped %s samples in %s of --off-cpu or of an unknown event",
			    units_format_count(perf->ignored_sample_count).text, name);
	if (!perf->has_call_graphs)
		log_message(
			"warning: %s has no callers; record with 'perf record --call-graph dwarf'",
			name);
}

[[nodiscard]] static struct error *run_pipeline(struct pipeline *pipeline, struct perf_source *perf)
{
	struct error *read_error = nullptr;

	pipeline_begin(pipeline, &perf->recording);
	while (!read_error && perf_source_has_batch(perf) && !pipeline_has_failed(pipeline))
		read_error = pipeline_poll(pipeline, &(struct batch_summary){});
	if (!read_error)
		pipeline_end(pipeline, perf->translator.time_ns + 1);

	struct error *sink_error = pipeline_finish(pipeline, &(uint64_t){});

	if (sink_error)
		error_destroy(read_error);
	return sink_error ?: read_error;
}

static struct error *read_perf_data(const struct input_request *request)
{
	scoped(perf_source) struct perf_source *perf = nullptr;
	scoped(intern_table) struct intern_table diagnostics = {};
	struct perf_reader reader = {{.accept = forward_event, .streams = request->sink->streams},
				     request};
	struct pipeline *pipeline;

	TRY(perf_source_create(request->stream, &request->options->debug_search, &perf));
	if (request->stops_after_header)
		return sink_send(request->sink,
				 &(struct event){.kind = EVENT_BEGIN, .begin = &perf->recording});
	raise_open_file_limit();
	TRY(pipeline_create(
		&(struct pipeline_options){
			.input = {.source = &perf->source, .diagnostics = &diagnostics},
			.profile = request->profile,
			.sink = &reader.sink,
			.debug_search = perf->search,
			.lines.lines = !request->options->is_without_lines,
			.samples_per_second = UINT32_MAX,
		},
		&pipeline));

	struct error *err = run_pipeline(pipeline, perf);

	pipeline_destroy(pipeline);
	if (!err)
		log_warnings(&reader, perf, &diagnostics);
	intern_table_release(&reader.module_paths);
	return err;
}

static bool matches_perf_data(struct reader prefix)
{
	return reader_skip_prefix(&prefix, PERF_MAGIC) ||
	       reader_skip_prefix(&prefix, PERF_BIG_ENDIAN_MAGIC);
}

static const struct input_format perf_data_input = {
	.name = "perf.data",
	.has_timestamps = true,
	.matches = matches_perf_data,
	.read = read_perf_data,
};
REGISTER(input_format, perf_data_input);
