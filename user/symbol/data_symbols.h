/* The writable variables of one ELF file, which name static locks. Immutable once read. */
#pragma once

#include "symbol/symtab.h"

struct data_symbol {
	uint64_t start;
	uint32_t size;
	uint32_t name_offset;
};

/* A zeroed table is empty. */
struct data_symbols {
	VECTOR(struct data_symbol) entries; /* sorted by start */
	struct buffer names;
};

/* `debug` may be nullptr. A corrupt symbol table is skipped. */
void data_symbols_read(struct data_symbols *table, const struct elf_file *elf,
		       const struct elf_file *debug);
void data_symbols_deinit(struct data_symbols *table);
/* Stores the variable that contains the ELF `address` in `out`. Returns false if there is none. */
bool data_symbols_find(const struct data_symbols *table, uint64_t address, struct symbol *out);
