/* The output file and format of `convert` and `symbolize`. */
#pragma once

#include "cli/selection.h"
#include "format/format.h"

struct destination_options {
	const char *path;
	const char *format_name;
	const struct format *format; /* set once all options are parsed */
	bool embeds_source;
};

/* A child parser, for -o and --format. Its input is a zeroed struct destination_options. */
extern const struct argp destination_argp;
/* A child parser for only --embed-source, with the same input. */
extern const struct argp embed_source_argp;

/* Zero-initialize. Must not be moved after destination_open(). */
struct destination {
	struct sink sink;
	struct format_options options;
	const struct format *format;
	const struct selection *selection;
	struct sink *writer;
	bool has_begun;
};

/* Borrows `selection`, of which only the measure is used, and `profile`. */
[[nodiscard]] struct error *destination_open(struct destination *destination,
					     const struct destination_options *options,
					     const struct selection *selection,
					     struct profile *profile);
/* Renames the output to its final path. Call it after EVENT_FINISH. */
[[nodiscard]] struct error *destination_publish(struct destination *destination);
void destination_release(struct destination *destination);
