/*
 * Reads a profile in any supported format, which is recognized by its content. Each format but the
 * trace registers itself: REGISTER(input_format, name).
 */
#pragma once

#include "base/registry.h"
#include "encoding/input_stream.h"
#include "profile/sink.h"
#include "symbol/debug_file.h"

constexpr size_t INPUT_PREFIX_SIZE = 4096;

struct input_options {
	bool accepts_only_traces;
	bool needs_timestamps; /* fail for a format whose samples have none */
	/* For input that has not been symbolized: */
	struct debug_search debug_search;
	bool is_without_lines;
};

/* All members are borrowed. */
struct input_request {
	struct input_stream *stream;
	const char *name; /* for messages */
	const struct input_options *options;
	struct profile *profile;
	struct sink *sink;
	bool stops_after_header; /* the reader may return after EVENT_BEGIN, and prints no warning
				  */
};

struct input_format {
	const char *name;
	bool has_timestamps;
	/* `prefix` has INPUT_PREFIX_SIZE bytes, or the complete input. */
	bool (*matches)(struct reader prefix);
	/* Sends EVENT_BEGIN to EVENT_END. */
	struct error *(*read)(const struct input_request *request);
};

DECLARE_REGISTRY(input_format);

/*
 * Sends EVENT_BEGIN to EVENT_END. The caller sends EVENT_FINISH, and may first read more inputs
 * into `profile`. The tables are cleared only if `sink` streams. Borrows `fd` and reads from its
 * current position. `name` is used in messages.
 */
[[nodiscard]] struct error *input_read(int fd, const char *name,
				       const struct input_options *options, struct profile *profile,
				       struct sink *sink);
/* Like input_read(), for the file at `path`; "-" is stdin. */
[[nodiscard]] struct error *input_read_path(const char *path, const struct input_options *options,
					    struct profile *profile, struct sink *sink);
/* Reads the header of the first recording. The caller frees `*out` with recording_destroy(). */
[[nodiscard]] struct error *input_read_header(int fd, const char *name,
					      const struct input_options *options,
					      struct recording **out);
