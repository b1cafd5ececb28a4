/* A symbol table in its on-disk format, for either ELF class. */
#pragma once

#include "elf/elf_file.h"

struct elf_symbols {
	bool is_64_bit;
	struct buffer entries;
	struct buffer names; /* followed by a NUL */
};

/* The read functions leave `out` empty if `elf` has no such table. */
[[nodiscard]] struct error *elf_symbols_read_full(const struct elf_file *elf,
						  struct elf_symbols *out);
/* Needs no section headers. */
[[nodiscard]] struct error *elf_symbols_read_dynamic(const struct elf_file *elf,
						     struct elf_symbols *out);
/* Reads MiniDebugInfo, which has the functions that the dynamic table omits. */
[[nodiscard]] struct error *elf_symbols_read_mini(const struct elf_file *elf,
						  struct elf_symbols *out);
void elf_symbols_release(struct elf_symbols *symbols);

/* Sets out[i] to the definition of names[i]. Leaves it unchanged if there is none. */
void elf_symbols_find_defined(const struct elf_symbols *symbols, const char *const *names,
			      size_t name_count, Elf64_Sym *out);
/* Whether the strings of a `dynamic` table name musl's C library. */
bool elf_symbols_need_musl(const struct elf_symbols *dynamic);

static inline size_t elf_symbols_get_count(const struct elf_symbols *symbols)
{
	return symbols->is_64_bit ? symbols->entries.size / sizeof(Elf64_Sym) :
				    symbols->entries.size / sizeof(Elf32_Sym);
}

/* Returns symbol `index`. An out-of-bounds `st_name` is replaced with 0. */
static inline Elf64_Sym elf_symbols_get(const struct elf_symbols *symbols, size_t index)
{
	Elf64_Sym symbol;

	if (symbols->is_64_bit) {
		symbol = ((const Elf64_Sym *)symbols->entries.data)[index];
	} else {
		const Elf32_Sym *narrow = (const Elf32_Sym *)symbols->entries.data + index;

		symbol = (Elf64_Sym){narrow->st_name,  narrow->st_info,	 narrow->st_other,
				     narrow->st_shndx, narrow->st_value, narrow->st_size};
	}
	if (symbol.st_name >= symbols->names.size)
		symbol.st_name = 0;
	return symbol;
}
