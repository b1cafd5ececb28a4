/*
 * The address ranges of a DIE in a split unit. libdw resolves them only for a .dwo file that it
 * opened itself, and 0.188 opens neither a .dwp package nor a file compressed with zstd.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/reader.h"
#include "symbol/dwarf/ranges.h"

struct split_tables {
	struct reader unit;	   /* the bytes that contain the DIEs */
	struct reader addresses;   /* .debug_addr, from the skeleton's base */
	struct reader range_lists; /* what a DW_FORM_sec_offset is relative to */
	uint64_t offsets_start;	   /* in range_lists, of the table that DW_FORM_rnglistx indexes */
	uint64_t base_address;	   /* the skeleton's DW_AT_low_pc */
	uint16_t version;
	uint8_t address_size;
	uint8_t offset_size;
};

/* Appends the ranges of die that start at or above code_start to out, each with value. */
void split_ranges_append(const struct split_tables *tables, Dwarf_Die *die, uint64_t code_start,
			 uint64_t value, range_list *out);
