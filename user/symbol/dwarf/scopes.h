/* The functions of one compilation unit, and what was inlined in them, by address. */
#pragma once

#include <elfutils/libdw.h>

#include "symbol/dwarf/split_ranges.h"

enum { MAX_INLINE_DEPTH = 256 };

struct scopes;

/*
 * The linker discarded code below `code_start`. Borrows `split`, which is nullptr unless `unit` is
 * a split unit.
 */
struct scopes *scopes_create(const Dwarf_Die *unit, const struct split_tables *split,
			     uint64_t code_start);
void scopes_destroy(struct scopes *scopes);

/* Stores the function at `address`, then each inlined call, outermost first. Returns the count. */
size_t scopes_find(struct scopes *scopes, uint64_t address, Dwarf_Die out[MAX_INLINE_DEPTH]);
/* Returns an address in an out-of-line copy of the inlined function `origin`, or 0. */
uint64_t scopes_find_copy(const struct scopes *scopes, const Dwarf_Die *origin);

/* Appends the ranges of `die` that start at or above `code_start` to `out`, each with `value`. */
void scopes_add_ranges(Dwarf_Die *die, uint64_t code_start, uint64_t value, range_list *out);
