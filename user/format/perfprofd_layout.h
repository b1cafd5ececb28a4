/*
 * A synthetic address space, shared by all processes, that holds every frame of a batch. Frames
 * that are in no file (kernel, runtime, markers) get synthetic files.
 */
#pragma once

#include "format/batch.h"
#include "format/dictionary.h"

struct layout_file {
	text_id path;
	text_id build_id_text;
	string_id build_id;
	bool is_kernel;
	uint64_t start; /* the synthetic address of file_offset */
	uint64_t size;
	uint64_t file_offset;
	uint64_t lowest_elf_address;
};

struct layout_slot {
	uint32_t file; /* index */
	uint64_t address;
};

/* A function of a file without a build id, and the offsets in that file at which it was seen. */
struct layout_symbol {
	uint32_t file;
	text_id name;
	uint64_t lowest;
	uint64_t highest;
};

struct layout {
	struct dictionary dictionary;
	VECTOR(struct layout_file) files;
	VECTOR(struct layout_slot) slots;     /* by location id - 1 */
	VECTOR(struct layout_symbol) symbols; /* by file, then by offset */
};

void layout_init(struct layout *layout, const struct batch *batch);
void layout_deinit(struct layout *layout);
