/*
 * A table in the format of /proc/kallsyms: "ADDRESS TYPE NAME", by address, then lines in any order
 * that end in a tab and "[MODULE]". It has some 200,000 lines, so it is searched as text.
 */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"

struct kallsyms_entry {
	uint64_t address;
	struct reader name;
	struct reader module; /* empty in the kernel's image */
};

/* A zeroed table is empty. */
struct kallsyms {
	const uint8_t *text;
	size_t size;
	struct buffer copy; /* of a file that cannot be mapped */
	bool has_module_index;
	VECTOR(struct kallsyms_entry) module_entries; /* by address */
};

/* Takes ownership of `fd`, which may be -1. On failure the table is empty. */
void kallsyms_load(struct kallsyms *table, int fd);
/* Leaves the table empty. */
void kallsyms_deinit(struct kallsyms *table);
/* Returns 0 if the image has no symbol called `name`. */
uint64_t kallsyms_find_address(const struct kallsyms *table, const char *name);
/* Of several names for one address, the first is used, as the kernel does. */
bool kallsyms_find_in_image(const struct kallsyms *table, uint64_t address,
			    struct kallsyms_entry *out, uint64_t *size);
bool kallsyms_find_in_module(struct kallsyms *table, const char *module, uint64_t address,
			     struct kallsyms_entry *out);
