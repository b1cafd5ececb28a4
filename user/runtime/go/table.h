/*
 * Go's table of functions (pclntab): names, frame sizes, lines and inlined calls. Stripping keeps
 * it, since the runtime needs it. Addresses are ELF addresses. Immutable, so threads may share it.
 */
#pragma once

#include "elf/elf_file.h"

struct go_table;

/* Returns nullptr if `elf` has no readable table. Borrows `elf` for the call. */
struct go_table *go_table_create(const struct elf_file *elf);
void go_table_destroy(struct go_table *table);
DEFINE_SCOPED(go_table)
/* Returns true if functions have inlined calls, but the module's layout is not recognized. */
bool go_table_lacks_inline_trees(const struct go_table *table);

enum go_function_flag { GO_TOP_FRAME = 1, GO_WRITES_SP = 2, GO_ASSEMBLY = 4 };

/* Strings point into the table. */
struct go_function {
	const char *name;
	uint64_t start;
	uint64_t end;  /* with the padding */
	uint8_t flags; /* enum go_function_flag */
	/* Table offsets, for frame size and line lookups: */
	uint32_t frame_sizes;
	uint32_t files;
	uint32_t lines;
	uint32_t unit;
	uint32_t inline_indexes;
	uint32_t inline_tree;
};

struct go_line {
	const char *function;
	const char *file; /* "" if unknown */
	uint32_t line;
};

/* Returns false if `address` is not in Go code. */
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out);
/* Finds the function `name` that has all `required_flags`, by linear search. */
bool go_table_find_by_name(const struct go_table *table, const char *name, uint8_t required_flags,
			   struct go_function *out);
/*
 * Sets *out to the frame size at `address`: the sp at function entry minus the current sp. Returns
 * false in padding. Subtracts the number of decoded bytes from *budget.
 */
bool go_table_get_frame_size(const struct go_table *table, const struct go_function *function,
			     uint64_t address, int64_t *budget, int32_t *out);
/*
 * Writes the inlined functions at `address` to `out`, innermost first, then `function` itself.
 * Returns their count, or 0 on failure or if *budget is exhausted. Name lengths count against it.
 */
size_t go_table_find_lines(const struct go_table *table, const struct go_function *function,
			   uint64_t address, int64_t *budget, struct go_line *out, size_t capacity);
