/* The stubs through which a file calls other files' functions. They have no symbols. */
#pragma once

#include "elf/elf_file.h"

struct plt_stub {
	uint64_t start;
	uint64_t slot; /* the GOT entry that the stub jumps through */
	uint32_t size;
	/* The target: the index of a dynamic symbol, or else the address of an IFUNC resolver. */
	uint32_t symbol;
	uint64_t resolver;
};

typedef VECTOR(struct plt_stub) plt_stubs;

/* Appends the stubs to `out`, unordered. `symbol` and `resolver` are 0 if the target is unknown. */
[[nodiscard]] struct error *plt_read(const struct elf_file *elf, plt_stubs *out);
