/* Presents fuzzer input as Go's tables, after a runtime.moduledata that the input may overwrite. */
#pragma once

#include "base/reader.h"
#include "runtime/go/module.h"

enum { MODULE_WORDS = 50, RELOCATIONS = 2, IS_SINCE_1_20 = 1, IS_ARM64 = 2, IS_RELOCATED = 4 };

struct go_head {
	uint64_t module[MODULE_WORDS];
	Elf64_Rela relocations[RELOCATIONS];
	uint64_t magic;
};

/* The inline trees follow the tables, and so does the code unless `text` says where it is. */
static inline void write_go_module(struct reader *input, uint64_t base, uint64_t text,
				   uint64_t *words)
{
	uint64_t at = base + sizeof(struct go_head);

	words[0] = base + offsetof(struct go_head, magic);
	for (size_t part = 0; part < GO_PART_COUNT; part++) {
		uint64_t *slice = words + 1 + 3 * part;

		slice[0] = slice[3] = at;
		slice[1] = slice[2] = reader_read_u16(input);
		at += slice[1];
	}
	words[2 + 3 * GO_PART_COUNT] = words[3 + 3 * GO_PART_COUNT] = reader_read_u8(input);
	words[20] = words[22] = text ?: at;
	words[23] = UINT64_MAX;
	words[43] = at;
}

/* Appends the rest of the input to an image whose offsets are its addresses. */
static inline void add_go_tables(struct reader input, uint64_t text, struct elf_file *elf)
{
	static const char names[] = ".noptrdata\0.rela";
	uint8_t choices = reader_read_u8(&input);
	uint64_t base = elf->image.size;
	struct go_head head = {.magic = 0xfffffff0 + (choices & IS_SINCE_1_20)};

	write_go_module(&input, base, text, head.module);
	for (int i = 0; i < RELOCATIONS && (choices & IS_RELOCATED); i++) {
		head.relocations[i].r_offset = base + reader_read_u16(&input);
		head.relocations[i].r_info = reader_read_u16(&input);
		head.relocations[i].r_addend = (int64_t)reader_read_u64(&input);
	}
	buffer_append(&elf->image, &head, sizeof(head));
	buffer_append(&elf->image, input.at, reader_get_remaining(&input));
	buffer_append(&elf->section_names, names, sizeof(names));
	elf->type = choices & IS_RELOCATED ? ET_DYN : ET_EXEC;
	elf->machine = choices & IS_ARM64 ? EM_AARCH64 : EM_X86_64;
	elf->status.st_size = (off_t)elf->image.size;
	vector_push(
		&elf->sections,
		(Elf64_Shdr){.sh_addr = base, .sh_offset = base, .sh_size = sizeof(head.module)});
	vector_push(&elf->sections,
		    (Elf64_Shdr){.sh_name = sizeof(".noptrdata"),
				 .sh_offset = base + offsetof(struct go_head, relocations),
				 .sh_size = sizeof(head.relocations)});
}
