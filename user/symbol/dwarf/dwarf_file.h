/* One file opened with libdw, which is shown only the sections that lines and inlines need. */
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"
#include "symbol/dwarf/line_table.h"

struct dwarf_file {
	int fd; /* borrowed */
	Elf *elf;
	Dwarf *dwarf; /* nullptr if the file has no DWARF that can be read */
	struct line_sections lines;
	/* What split units refer to: .debug_addr, .debug_ranges and .debug_rnglists. */
	struct reader addresses;
	struct reader ranges;
	struct reader range_lists;
	VECTOR(char *) decompressed;
};

/*
 * Maps `elf`, and borrows its descriptor until dwarf_file_deinit(), which is required after an
 * error too. If `file->dwarf` is then set, `file` is usable without the unreadable section.
 */
[[nodiscard]] struct error *dwarf_file_init(struct dwarf_file *file, const struct elf_file *elf);
/* Makes libdw read the borrowed `content` instead of the file's bytes for `section`. */
void dwarf_file_set_section_data(Elf_Scn *section, const struct buffer *content);
void dwarf_file_deinit(struct dwarf_file *file);
