/* The unit that -gsplit-dwarf moved from a program to a .dwo file or a .dwp package. */
#pragma once

#include "symbol/dwarf/dwarf_file.h"
#include "symbol/dwarf/package_index.h"
#include "symbol/dwarf/split_ranges.h"

/* Zero-initialize and set `elf`. Sections are read at first use. */
struct dwarf_package {
	const struct elf_file *elf; /* borrowed; nullptr if there is no package */
	struct buffer index;
	/* Complete sections: the strings, and those that are compressed. */
	struct buffer sections[SPLIT_SECTION_COUNT];
};

void dwarf_package_deinit(struct dwarf_package *package);

/* The ELF file from which libdw reads one unit. */
struct split_image {
	Elf64_Ehdr header;
	Elf64_Shdr sections[SPLIT_SECTION_COUNT + 2]; /* after the null and name sections */
	char names[128];
};

struct split_unit {
	Dwarf_Die die;
	struct split_tables tables;

	struct buffer sections[SPLIT_SECTION_COUNT];
	struct split_image image;
	Elf *elf;
	Dwarf *dwarf;
};

/* Returns the name of the .dwo file of unit_die, or nullptr if it is not a skeleton unit. */
const char *split_unit_get_file_name(Dwarf_Die *unit_die);
/*
 * Loads the unit with the id of skeleton, a unit of program, from package or else from its .dwo
 * file. Borrows program and package until the unit is destroyed.
 */
[[nodiscard]] struct error *split_unit_create(const struct dwarf_file *program, Dwarf_Die *skeleton,
					      struct dwarf_package *package,
					      struct split_unit **out);
void split_unit_destroy(struct split_unit *unit);
DEFINE_SCOPED(split_unit)
