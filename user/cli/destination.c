#include "cli/destination.h"

#include "cli/command.h"

enum { OPTION_FORMAT = 768, OPTION_EMBED_SOURCE };

static error_t parse_embed_source(int key, char *argument, struct argp_state *state)
{
	struct destination_options *options = state->input;

	if (key != OPTION_EMBED_SOURCE)
		return ARGP_ERR_UNKNOWN;
	options->embeds_source = true;
	return 0;
}

const struct argp embed_source_argp = {
	(const struct argp_option[]){{"embed-source", OPTION_EMBED_SOURCE, nullptr, 0,
				      "Put the source text of sampled lines in an HTML page"},
				     {}},
	parse_embed_source};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct destination_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = options;
		return 0;
	case 'o':
		options->path = argument;
		return 0;
	case OPTION_FORMAT:
		options->format_name = argument;
		return 0;
	case ARGP_KEY_END:
		if (!options->path)
			argp_error(state, "name the output with -o FILE, or -o - for stdout");
		command_check_option("--format", format_select(options->format_name, options->path,
							       &options->format));
		if (options->embeds_source && strcmp(options->format->name, "html") != 0)
			argp_error(state, "--embed-source: expected the format html, got %s",
				   options->format->name);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option argp_options[] = {
	{"output", 'o', "FILE", 0, "Output file; - is stdout"},
	{"format", OPTION_FORMAT, "FORMAT", 0, "The format, if not that of FILE's extension"},
	{0},
};

const struct argp destination_argp = {
	argp_options, parse_option,
	.children = (const struct argp_child[]){{&embed_source_argp}, {}}};

static struct error *create_writer(struct destination *destination)
{
	sink_destroy(TAKE(destination->writer));
	return format_create_sink(destination->format, &destination->options, &destination->writer);
}

/* The measure depends on the first recording, so the writer is recreated at its EVENT_BEGIN. */
static struct error *destination_accept(struct sink *sink, const struct event *event)
{
	struct destination *destination = container_of(sink, struct destination, sink);

	if (event->kind == EVENT_BEGIN && !destination->has_begun) {
		destination->has_begun = true;
		TRY(recording_find_measure(event->begin, destination->selection->measure_name,
					   &destination->options.measure));
		TRY(create_writer(destination));
	}
	return sink_send(destination->writer, event);
}

struct error *destination_open(struct destination *destination,
			       const struct destination_options *options,
			       const struct selection *selection, struct profile *profile)
{
	*destination =
		(struct destination){{destination_accept}, {profile}, options->format, selection};
	destination->options.excludes_exited = selection->to.kind != TIME_SPEC_NONE;
	destination->options.embeds_source = options->embeds_source;
	TRY(output_create(options->path, &destination->options.output));
	TRY(create_writer(destination));
	destination->sink.streams = destination->writer->streams;
	return nullptr;
}

struct error *destination_publish(struct destination *destination)
{
	return output_publish(destination->options.output);
}

void destination_release(struct destination *destination)
{
	sink_destroy(destination->writer);
	output_destroy(destination->options.output);
}
