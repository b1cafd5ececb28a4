/* Finds functions by name in one ELF file: in its symbols, its debug file or Go's table. */
#pragma once

#include "elf/elf_symbols.h"
#include "runtime/go/table.h"
#include "source/bpf/probe_request.h"

/* ELF addresses. */
struct code_range {
	uint64_t start;
	uint64_t size; /* 0 if unknown */
};

typedef VECTOR(struct code_range) code_ranges;

struct function_search {
	const struct probe_file *file;
	struct elf_symbols tables[2]; /* the full table and the dynamic one */
	struct go_table *go_table;    /* nullptr unless the file has Go code */
};

/* Borrows `file`. A table that cannot be read is treated as empty. */
struct function_search function_search_make(const struct probe_file *file);
void function_search_release(struct function_search *search);

/*
 * Appends each distinct function that `name` denotes: a symbol and its compiler-generated clones,
 * or a demangled name, which without parameters selects all overloads. Fails for an IFUNC.
 */
[[nodiscard]] struct error *function_search_find(const struct function_search *search,
						 const char *name, code_ranges *out);
