/*
 * The identity of an ELF file that has no build id: a hash that a trace stores, and by which
 * `symbolize` finds the file or its debug file. It is part of the trace format.
 */
#pragma once

#include "elf/elf_file.h"

/* What was hashed: the strictest property that a file shares with the source of its names. */
enum identity_kind : uint8_t {
	IDENTITY_NONE,
	IDENTITY_FILE,	    /* file with DWARF: all bytes */
	IDENTITY_DEBUGLINK, /* file with .gnu_debuglink: the debug file's checksum */
	IDENTITY_SYMBOLS,   /* file with .symtab: allocated sections, function symbols */
	IDENTITY_SECTIONS,  /* stripped file: allocated sections */
	IDENTITY_INODE,	    /* file too large to hash while recording: inode and timestamps */
	IDENTITY_KIND_COUNT,
};

/* Returns the identity of a mapped file, or 0 if it cannot be read. Reads up to 128 MiB. */
uint64_t file_identity_compute(const struct elf_file *elf);
/* Returns the identity, of that kind, of the files that candidate can name; 0 on failure. */
uint64_t file_identity_compute_for_candidate(const struct elf_file *candidate,
					     enum identity_kind kind);
/* Returns an identity that distinguishes modules by hash, and matches no file. */
uint64_t file_identity_make_opaque(uint64_t hash);
/*
 * Returns IDENTITY_NONE if `identity` is opaque, and an arbitrary kind if unspool 0.2.0 wrote it.
 */
enum identity_kind file_identity_get_kind(uint64_t identity);
