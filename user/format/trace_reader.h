/* Reads a trace that unspool wrote, in either Perfetto encoding, back into events. */
#pragma once

#include "format/input.h"

/* A truncated file is read to its last complete packet, with a warning. */
[[nodiscard]] struct error *trace_read_request(const struct input_request *request);

/* These are the functions of format/input.h, but fail for any other format. */
[[nodiscard]] struct error *trace_read(int fd, const char *name, struct profile *profile,
				       struct sink *sink);
[[nodiscard]] struct error *trace_read_path(const char *path, struct profile *profile,
					    struct sink *sink);
/* Checks nothing after the header. */
[[nodiscard]] struct error *trace_read_header(int fd, const char *name, struct recording **out);
