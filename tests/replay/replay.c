/*
 * replay INPUT OUTPUT
 *
 * Runs replay data through the pipeline. The extension of OUTPUT selects its format.
 */
#include "../tools/exit_on_error.h"
#include "format/format.h"
#include "pipeline/pipeline.h"
#include "replay_source.h"

static void run_pipeline(struct replay_source *replay, struct profile *profile, struct sink *sink)
{
	scoped(intern_table) struct intern_table diagnostics = {};
	struct pipeline_options options = {
		.input = {.source = &replay->source, .diagnostics = &diagnostics},
		.profile = profile,
		.sink = sink,
	};
	struct recording recording = {
		.event_name = "samples",
		.types = sample_types_make_for_event("samples", false, true),
		.cpu_count = 1,
		.host_name = "",
		.kernel_release = "",
		.machine = "",
	};
	struct pipeline *pipeline;

	exit_on_error(pipeline_create(&options, &pipeline));
	pipeline_begin(pipeline, &recording);
	while (replay_source_has_batch(replay))
		exit_on_error(pipeline_poll(pipeline, &(struct batch_summary){}));
	pipeline_end(pipeline, replay->source.watermark_ns);
	exit_on_error(pipeline_finish(pipeline, &(uint64_t){}));
	pipeline_destroy(pipeline);
}

int main(int argc, char **argv)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(output) struct output *output = nullptr;
	scoped(sink) struct sink *sink = nullptr;
	const struct format *format;
	struct replay_source replay;

	if (argc != 3)
		errx(2, "usage: replay INPUT OUTPUT");
	replay_source_init(&replay);
	exit_on_error(replay_data_load(argv[1], &replay.data));
	exit_on_error(format_select(nullptr, argv[2], &format));
	exit_on_error(output_create(argv[2], &output));
	exit_on_error(format_create_sink(
		format, &(struct format_options){.profile = profile, .output = output}, &sink));
	run_pipeline(&replay, profile, sink);
	exit_on_error(output_publish(output));
	replay_source_deinit(&replay);
	return 0;
}
