/*
 * Reads the input as a file, and again as the content of a block in a valid trace, where a mutation
 * is not lost to zlib's checksum. What is read goes on to one of the formats.
 */
#include "convert_input.h"
#include "format/perfetto/block_writer.h"

/* Writes a header and a segment in which id 1 of each table is defined. */
static void write_valid_prefix(struct output *output)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(sink) struct sink *sink = create_sink("perfetto", profile, output);
	string_id name = profile_add_string(profile, "name");
	module_id module = profile_add_module(profile, &(struct module){name, name});
	frame_id frame = profile_add_frame(
		profile, &(struct frame){.module = module, .name = name, .file = name});
	process_id process = profile_add_process(profile, &(struct process){.pid = 1});
	struct recording recording = {.event_name = "cpu-clock",
				      .types = sample_types_make_for_event("cpu-clock", true, true),
				      .host_name = "",
				      .kernel_release = "",
				      .machine = ""};
	const struct event events[] = {
		{EVENT_BEGIN, .begin = &recording},
		{EVENT_SAMPLE,
		 .sample = {.thread = profile_add_thread(profile, &(struct thread){process}),
			    .stack = profile_add_stack(profile, &frame, 1),
			    .activities = profile_add_activities(profile,
								 &(struct activities){1, {name}})}},
		{EVENT_FLUSH},
	};

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		error_destroy(sink_send(sink, &events[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(fd) int wrapped = memfd_create("wrapped", 0);
	scoped(output) struct output *output = output_create_from_fd(wrapped, "wrapped");
	struct block_writer blocks;

	convert_bytes(data, size, "folded");

	write_valid_prefix(output);
	block_writer_init(&blocks, output, COMPRESSION_FASTEST);
	buffer_append(&blocks.packets, data, size);
	block_writer_flush(&blocks);
	block_writer_deinit(&blocks);
	convert_file(wrapped, select_format(size));
	return 0;
}
