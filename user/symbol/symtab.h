/* The function symbols of one ELF file, in memory. Immutable, so threads may share it. */
#pragma once

#include "elf/elf_file.h"

struct symtab;

struct symbol {
	const char *name; /* for demangle(); valid until the table is destroyed */
	uint64_t start;
	uint64_t size;
};

/* Borrows both files for the call; debug, the separate debug file, may be nullptr. */
[[nodiscard]] struct error *symtab_create(const struct elf_file *elf, const struct elf_file *debug,
					  struct symtab **out);
void symtab_destroy(struct symtab *table);
DEFINE_SCOPED(symtab)

/* Stores the symbol that contains the ELF `address` in `out`. Returns false if there is none. */
bool symtab_find(const struct symtab *table, uint64_t address, struct symbol *out);

/*
 * Stores the names of up to capacity functions that were defined separately and whose code is that
 * of symbol, and returns their count. Names that look like deliberate aliases are omitted.
 */
size_t symtab_list_definitions(const struct symtab *table, const struct symbol *symbol,
			       const char **names, size_t capacity);
