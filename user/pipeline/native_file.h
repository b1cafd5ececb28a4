/*
 * The unwind data, symbols and runtime data of one mapped file. An I/O worker loads and frees it.
 * In between it is immutable, so the drain and output threads share it.
 */
#pragma once

#include "runtime/runtime.h"
#include "symbol/data_symbols.h"
#include "symbol/line_service.h"

/* All fields but `binary` are zero if the file is unreadable. */
struct native_file {
	struct binary *binary;
	const Elf64_Phdr *first_code_segment;
	size_t code_segment_count;
	struct cfi_table *cfi;
	struct symtab *symbols;
	struct data_symbols variables; /* empty unless locks are named */
	struct debug_files debug;
	uint64_t identity; /* of a file without a build id; see symbol/file_identity.h */
	void *runtime_binaries[MAX_RUNTIMES]; /* in the order of the registry */
	bool has_runtime;
};

/* file->binary must be open. */
void native_file_load(struct native_file *file, const struct debug_search *debug_search);
/* Also destroys file->binary. */
void native_file_deinit(struct native_file *file);
/* Returns the process address minus the ELF address in `mapping`, which maps `file`. */
uint64_t native_file_get_bias(const struct native_file *file, const struct mapping *mapping);
