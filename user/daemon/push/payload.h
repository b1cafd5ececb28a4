/*
 * Converts a trace to gzipped request bodies. A large trace is split into consecutive time ranges,
 * each within the server's default limits.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

struct payload_part {
	struct buffer body;
	uint64_t start_realtime_ns;
	uint64_t end_realtime_ns;
};

/* A zeroed struct is empty. A trace without samples has no parts. */
struct payload {
	VECTOR(struct payload_part) parts;
	char *service_name; /* from the label service_name or service.name; or nullptr */
};

/* Borrows fd. name is used in error messages. format is "pprof" or "otlp". */
[[nodiscard]] struct error *payload_read(int fd, const char *name, const char *format,
					 struct payload *out);
void payload_release(struct payload *payload);
