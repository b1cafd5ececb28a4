/*
 * Programs replace their text with an anonymous copy at the same address, to get huge pages. Such a
 * copy is treated as a mapping of the file, but only after its bytes were compared with the file's.
 * For I/O worker threads.
 */
#pragma once

#include "process/mapping_record.h"

/* Whether the process's memory in the range of `mapping` equals the code at its offset in `elf`. */
bool copied_code_matches_file(const struct elf_file *elf, const struct mapping_record *mapping);

/*
 * Returns a new record for the part of `anonymous` that starts like the code of the ELF file whose
 * later segment `segment_mapping` maps, or nullptr. Opening the record compares the remainder.
 */
struct mapping_record *copied_code_find(const struct mapping_record *anonymous,
					const struct mapping_record *segment_mapping);
