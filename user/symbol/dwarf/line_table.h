/*
 * One unit's line number program, DWARF 2 to 5. Sequences are kept separate: libdw merges them,
 * which attributes the lines of functions that the linker discarded to live code.
 */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"

struct line_sections {
	struct reader line;
	struct reader line_str;
	struct reader str;
	uint64_t code_start; /* the linker discarded code below this address */
};

struct line_table;

struct line_position {
	uint32_t file;
	uint32_t line;
};

/*
 * Borrows the section data and the compilation `directory`. Malformed input gives a partial table.
 */
struct line_table *line_table_create(const struct line_sections *sections, uint64_t offset,
				     const char *directory);
void line_table_destroy(struct line_table *table);

bool line_table_find(const struct line_table *table, uint64_t address, struct line_position *out);
/* Returns the path of file number `file`, or "". Valid until `table` is destroyed. */
const char *line_table_get_path(struct line_table *table, uint64_t file);
