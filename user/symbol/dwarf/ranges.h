/* Address ranges with a value each, for lookup by address. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct range {
	uint64_t start;
	uint64_t end;
	uint64_t value;
};

typedef VECTOR(struct range) range_list;

void ranges_sort(range_list *list);
/*
 * Returns the range of the sorted `list` that contains `address`, or nullptr. If a linker kept one
 * of several copies of a function, their ranges are equal: the lowest value is returned, since the
 * first copy is the one that was kept.
 */
const struct range *ranges_find(const range_list *list, uint64_t address);
