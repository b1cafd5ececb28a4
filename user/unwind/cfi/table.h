/* The unwind data of one ELF file, in memory. Immutable, so threads may share it. */
#pragma once

#include "elf/elf_file.h"

struct cfi_table;

/*
 * Borrows both files for the call; `debug`, the separate debug file, may be nullptr. A file without
 * unwind data yields an empty table.
 */
[[nodiscard]] struct error *cfi_table_create(const struct elf_file *elf,
					     const struct elf_file *debug, struct cfi_table **out);
/* Like cfi_table_create(), but ignores .debug_frame, which may be slow to decompress. */
[[nodiscard]] struct error *cfi_table_create_from_eh_frame(const struct elf_file *elf,
							   struct cfi_table **out);
void cfi_table_destroy(struct cfi_table *table);
DEFINE_SCOPED(cfi_table)

/* Finds the start of the function that contains ELF `address`, if `table` covers it. */
bool cfi_table_find_function_start(const struct cfi_table *table, uint64_t address,
				   uint64_t *start);

/* For the unwinder. */

struct fde;

/* Finds the FDE that covers ELF `address`. `out` points into `table`. */
bool cfi_table_find(const struct cfi_table *table, uint64_t address, struct fde *out);
/* Returns the ELF address of the file's entry point, or 0. */
uint64_t cfi_table_get_entry_point(const struct cfi_table *table);
