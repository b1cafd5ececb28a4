/* Maps offsets in bytecode or machine code to lines and inlined functions. */
#pragma once

#include "base/reader.h"
#include "base/vector.h"

struct v8_location {
	/* A source position while the table is decoded, with UINT32_MAX for none; then a line. */
	uint32_t line;
	uint32_t inlining_id; /* from 1; 0 in the outermost function */
};

struct v8_line_row {
	uint32_t offset;
	struct v8_location location;
};

typedef VECTOR(struct v8_line_row) v8_line_table;

/* Unpacks V8's 64-bit SourcePosition. */
struct v8_location v8_decode_source_position(uint64_t position);
/* Appends the rows of a source position table. Returns false if it is malformed. */
[[nodiscard]] bool v8_line_table_decode(struct reader bytes, bool has_breakable_positions,
					v8_line_table *out);
/* Returns the location of the last row at or before `offset`, or zeros. */
struct v8_location v8_line_table_find(const v8_line_table *table, uint32_t offset);
