/* The entries of .eh_frame and .debug_frame: an FDE for each function, and their shared CIEs. */
#pragma once

#include "base/reader.h"

struct cfi_section {
	const uint8_t *bytes;
	size_t size;	  /* below 2 GiB */
	uint64_t address; /* in the ELF file's address space */
	uint8_t word_size;
	bool is_debug_frame;
};

struct cie {
	const uint8_t *source; /* the parsed entry's address; nullptr if unset */
	struct reader program;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_register;
	uint8_t pointer_encoding;
	bool has_augmentation_data;
	bool is_signal_frame;
};

struct fde {
	const struct cfi_section *section;
	uint64_t start;
	uint64_t size;
	struct reader program;
	struct cie cie;
};

/*
 * Returns false unless a valid FDE is at `offset`. On entry, fde->cie.source is nullptr or is from
 * an earlier call, whose CIE is then not parsed again.
 */
bool fde_parse(const struct cfi_section *section, uint64_t offset, struct fde *fde);
/* Returns the offset of the entry after the entry at `offset`, or the section's size. */
uint64_t cfi_find_next_entry(const struct cfi_section *section, uint64_t offset);
/* Reads a pointer in a DW_EH_PE_* `encoding`. `reader` must point into `section`. */
uint64_t cfi_read_pointer(const struct cfi_section *section, struct reader *reader,
			  uint8_t encoding);
