/* The table of a ranking. */
#pragma once

#include "analysis/ranking.h"
#include "render/table.h"

/* Fills a zeroed `table` with a row for each of `ids`. */
void ranking_tabulate_functions(const struct ranking *ranking, const function_id *ids, size_t count,
				enum unit unit, struct table *table);
/* Fills a zeroed `table` with the `rows` hottest functions. Returns the omitted self weight. */
double ranking_tabulate(const struct ranking *ranking, size_t rows, enum unit unit,
			struct table *table);

/* The columns that ranking_add_function_cells() fills. */
#define FUNCTION_COLUMNS                                                            \
	{"Function", nullptr, COLUMN_FUNCTION}, {nullptr, "function", COLUMN_TEXT}, \
		{nullptr, "qualifier", COLUMN_TEXT},                                \
	{                                                                           \
		"Module", "module", COLUMN_TEXT, .is_minor = true                   \
	}

void ranking_add_function_cells(struct table *table, struct function function, enum style style);
