/* The unit index of a DWARF package (.dwp): version 5, and version 2 of GNU's DWARF 4 extension. */
#pragma once

#include "base/reader.h"

/* The sections of a split unit that inlined calls need. All units share SPLIT_STRINGS. */
enum split_section : uint8_t {
	SPLIT_INFO,
	SPLIT_ABBREVIATIONS,
	SPLIT_STRING_OFFSETS,
	SPLIT_RANGE_LISTS,
	SPLIT_STRINGS,
	SPLIT_SECTION_COUNT,
};

/* The part of a package's section that belongs to one unit. */
struct contribution {
	uint32_t offset;
	uint32_t size;
};

/* Looks up unit_id in .debug_cu_index. Returns false if it is absent or index is malformed. */
bool package_index_find(struct reader index, uint64_t unit_id,
			struct contribution out[SPLIT_STRINGS]);
