/*
 * One little-endian ELF file of either class: its identity, segments and sections. The file is read
 * and never mapped, since its owner can truncate it. Immutable, so threads may share it.
 */
#pragma once

#include <elf.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

enum { MAX_BUILD_ID_SIZE = 32 };

/* The maximum size that is read or decompressed for one section or segment. */
#define MAX_ELF_READ_SIZE (UINT64_C(1) << 30)

struct build_id {
	uint8_t size; /* 0 if there is none */
	uint8_t bytes[MAX_BUILD_ID_SIZE];
};

struct elf_file {
	int fd;		     /* -1 for an image in memory */
	struct stat status;  /* at opening; of an image, only st_size */
	struct buffer image; /* the whole file, if it is in memory */
	bool is_64_bit;
	uint16_t type;	  /* ET_* */
	uint16_t machine; /* EM_* */
	uint64_t entry;
	struct build_id build_id; /* unused bytes are zero */
	uint64_t build_id_offset;
	/* 32-bit headers are widened. A corrupt section table is treated as empty. */
	VECTOR(Elf64_Phdr) segments;
	VECTOR(Elf64_Shdr) sections;
	struct buffer section_names;
};

/* Takes ownership of `fd`, also on failure. */
[[nodiscard]] struct error *elf_file_open(int fd, struct elf_file **out);
/* Takes ownership of the content of `image`, also on failure. */
[[nodiscard]] struct error *elf_file_open_image(struct buffer *image, struct elf_file **out);
void elf_file_destroy(struct elf_file *elf);
DEFINE_SCOPED(elf_file)

/* Returns the first section called `name` that has data in the file, or nullptr. */
const Elf64_Shdr *elf_file_find_section(const struct elf_file *elf, const char *name);
const char *elf_file_get_section_name(const struct elf_file *elf, const Elf64_Shdr *section);
/* Returns the first segment with the PT_* `type`, or nullptr. */
const Elf64_Phdr *elf_file_find_segment(const struct elf_file *elf, uint32_t type);
/* Returns the PT_LOAD segment whose file data contains the ELF `address`, or nullptr. */
const Elf64_Phdr *elf_file_find_segment_at(const struct elf_file *elf, uint64_t address);
/* Returns the span of the executable segments, as Linux computes it at exec. */
uint64_t elf_file_get_code_size(const struct elf_file *elf);

/*
 * The read functions replace the content of `out` and append a NUL. They fail if the file was
 * modified after it was opened, since it may then be another program.
 */
[[nodiscard]] struct error *elf_file_read(const struct elf_file *elf, uint64_t offset,
					  uint64_t size, struct buffer *out);
/* Reads fewer than `size` bytes if the segment ends first. */
[[nodiscard]] struct error *elf_file_read_at_address(const struct elf_file *elf, uint64_t address,
						     uint64_t size, struct buffer *out);
/* True with SHF_COMPRESSED, and for the .zdebug sections that preceded that flag. */
bool elf_file_is_section_compressed(const struct elf_file *elf, const Elf64_Shdr *section);
/* Reads `section`, and decompresses it if necessary. */
[[nodiscard]] struct error *elf_file_read_section(const struct elf_file *elf,
						  const Elf64_Shdr *section, struct buffer *out);

static inline bool elf_segment_is_executable(const Elf64_Phdr *segment)
{
	return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

static inline bool build_id_equal(const struct build_id *left, const struct build_id *right)
{
	return memcmp(left, right, sizeof(*left)) == 0;
}
