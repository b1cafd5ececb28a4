#include "render/ranking_table.h"

void ranking_add_function_cells(struct table *table, struct function function, enum style style)
{
	scoped(buffer) struct buffer label = {0};

	if (strcmp(function.qualifier, function.module) == 0)
		buffer_append_string(&label, function.name);
	else
		function_append_label(function, &label);
	table_add_text(table, buffer_get_string(&label))->style = style;
	table_add_text(table, function.name);
	table_add_text(table, function.qualifier);
	table_add_text(table, function.module)->style = STYLE_FAINT;
}

void ranking_tabulate_functions(const struct ranking *ranking, const function_id *ids, size_t count,
				enum unit unit, struct table *table)
{
	static const struct column columns[] = {
		{"Self", "self_share", COLUMN_SHARE},
		{"Total", "total_share", COLUMN_SHARE},
		{"", "self", COLUMN_AMOUNT},
		{nullptr, "total", COLUMN_AMOUNT},
		FUNCTION_COLUMNS,
		{"Main caller", "main_caller", COLUMN_FUNCTION},
	};
	static const struct column module_columns[] = {
		{"Self", "self_share", COLUMN_SHARE},
		{"Total", "total_share", COLUMN_SHARE},
		{"", "self", COLUMN_AMOUNT},
		{nullptr, "total", COLUMN_AMOUNT},
		{"Module", "module", COLUMN_TEXT},
		{nullptr, nullptr, COLUMN_TEXT},
		{nullptr, nullptr, COLUMN_TEXT},
		{nullptr, nullptr, COLUMN_TEXT},
		{"Main caller", "main_caller", COLUMN_TEXT},
	};

	*table = TABLE_OF(columns, unit);
	if (ranking->functions->granularity == GRANULARITY_MODULE)
		table->columns = module_columns;
	for (size_t i = 0; i < count; i++) {
		const struct cost *cost = &ranking->costs.items[ids[i]];
		struct function function = functions_get(ranking->functions, ids[i]);

		table_add_number(table, compute_share(cost->self, ranking->total))->style =
			STYLE_BOLD;
		table_add_number(table, compute_share(cost->total, ranking->total));
		table_add_number(table, cost->self);
		table_add_number(table, cost->total);
		ranking_add_function_cells(table, function,
					   function.kind == FRAME_KERNEL ? STYLE_YELLOW :
									   STYLE_PLAIN);
		table_add_text(table, functions_get(ranking->functions, cost->main_caller).name)
			->style = STYLE_FAINT;
	}
}

double ranking_tabulate(const struct ranking *ranking, size_t rows, enum unit unit,
			struct table *table)
{
	double omitted_weight = 0;
	size_t count;
	scoped(memory) function_id *order = ranking_sort(ranking, &count);

	ranking_tabulate_functions(ranking, order, MIN(rows, count), unit, table);
	for (size_t i = rows; i < count; i++)
		omitted_weight += ranking->costs.items[order[i]].self;
	return omitted_weight;
}
