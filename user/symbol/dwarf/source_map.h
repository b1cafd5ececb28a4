/*
 * Maps one file's addresses to functions, inlined calls and source lines. A unit is read at the
 * first lookup in it. libdw is not hardened: use this only in the sandboxed child.
 */
#pragma once

#include "elf/elf_file.h"
#include "symbol/dwarf/scopes.h"

struct source_map;

/* Strings are never nullptr, and stay valid until the next lookup. */
struct source_location {
	const char *function;
	const char *file;
	uint32_t line;
};

struct source_query {
	uint64_t address;
	bool include_lines;
	bool include_name; /* of the outermost function, which is otherwise "" */
};

/* Borrows both files until it is destroyed; supplement is as in struct debug_files. */
struct source_map *source_map_create(const struct elf_file *elf, const struct elf_file *supplement);
void source_map_destroy(struct source_map *map);

/* Returns the first cause of missing debug data, once; otherwise nullptr. */
[[nodiscard]] struct error *source_map_take_error(struct source_map *map);

/* Stores the locations in `out`, outermost first. Returns their count, or 0 if none is found. */
size_t source_map_find(struct source_map *map, struct source_query query,
		       struct source_location out[MAX_INLINE_DEPTH]);
