/* Locates a Go program's tables through the runtime.moduledata that its linker wrote. */
#pragma once

#include "elf/elf_file.h"

enum go_part { GO_NAMES, GO_UNITS, GO_FILES, GO_PROGRAMS, GO_FUNCTIONS, GO_PART_COUNT };

constexpr size_t GO_FUNCTION_DATA_CANDIDATES = 12;

/* ELF addresses. */
struct go_module {
	bool is_since_1_20;
	uint64_t parts[GO_PART_COUNT + 1]; /* ascending; the last element is the end address */
	uint64_t function_count;
	uint64_t text;
	/*
	 * One of these is `gofunc`. Releases move it without changing the table's magic number: it
	 * is word 38 in Go 1.18, 40 in 1.20 and 43 in 1.27.
	 */
	uint64_t function_data_candidates[GO_FUNCTION_DATA_CANDIDATES];
};

/* Returns false unless `elf` is 64-bit and contains code from Go 1.18 or later. */
bool go_module_find(const struct elf_file *elf, struct go_module *out);
