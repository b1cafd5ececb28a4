/* A code object's co_linetable, decoded. */
#pragma once

#include "base/reader.h"
#include "base/vector.h"

struct python_line_range {
	uint32_t end; /* bytecode offset; the range starts at the previous range's end */
	uint32_t line;
};

typedef VECTOR(struct python_line_range) python_lines;

/* An instruction without a line inherits the previous line. Decoding stops at malformed data. */
void python_lines_decode_3_10(struct reader table, uint32_t first_line, python_lines *out);
void python_lines_decode(struct reader table, uint32_t first_line, python_lines *out);
/* Returns the line at bytecode `offset`, or 0 if `lines` does not cover it. */
uint32_t python_lines_find(const python_lines *lines, uint32_t offset);
