/* The text of a source file that a trace names. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

constexpr size_t MAX_SOURCE_FILE_SIZE = 32 << 20;

struct source_file {
	struct buffer text;
	VECTOR(uint32_t) line_starts;
	uint64_t modified_realtime_ns;
};

/*
 * Fills a zeroed `out`. A profiled program chooses `path`, so root reads only files that anyone may
 * read or that the invoking user owns.
 */
[[nodiscard]] struct error *source_file_read(const char *path, struct source_file *out);
/* Appends line `number`, from 1, without its line break and with tabs expanded. It is untrusted. */
void source_file_append_line(const struct source_file *file, size_t number, struct buffer *out);
void source_file_release(struct source_file *file);
