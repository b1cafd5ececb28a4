/* The tables of `report --by`. */
#pragma once

#include "analysis/groups.h"
#include "render/page.h"

/* Returns the name of `grouping`, as accepted by --by. */
const char *grouping_get_name(enum grouping grouping);

void groups_show(const struct groups *groups, size_t rows, struct page *page);

/*
 * Removes the idle threads from `threads`, and prints their wait site. If all threads are idle, as
 * in a hung process, none is removed. Returns whether any thread was removed.
 */
bool groups_exclude_idle(struct groups *threads, struct page *page);
