#include "render/lines.h"

#include "analysis/line_costs.h"
#include "analysis/names.h"

static void add_row(const struct functions *functions, const struct line_cost *line,
		    double total_weight, enum style style, struct table *table)
{
	scoped(memory) char *location =
		line->number ? alloc_printf("%s:%u", path_get_file_name(line->file), line->number) :
			       alloc_string("[no line]");

	table_add_number(table, compute_share(line->self, total_weight))->style = style;
	table_add_number(table, compute_share(line->total, total_weight))->style = style;
	table_add_number(table, line->self);
	table_add_number(table, line->total)->style = style;
	table_add_text(table, location)->style = style;
	table_add_text(table, line->file);
	table_add_number(table, line->number ? (double)line->number : NAN);
	table_add_text(table, functions_get(functions, line->main_callee).name)->style =
		STYLE_FAINT;
}

static void show_lines(const struct functions *functions, const struct line_costs *costs,
		       double total_weight, enum unit unit, struct page *page)
{
	static const struct column columns[] = {
		{"Self", "self_share", COLUMN_SHARE},
		{"Total", "total_share", COLUMN_SHARE},
		{nullptr, "self", COLUMN_AMOUNT},
		{"", "total", COLUMN_AMOUNT},
		{"Line", nullptr, COLUMN_PATH},
		{nullptr, "file", COLUMN_PATH},
		{nullptr, "line", COLUMN_NUMBER},
		{"Main callee", "main_callee", COLUMN_FUNCTION},
	};
	scoped(table) struct table table = TABLE_OF(columns, unit);
	double heaviest = 0;

	vector_for_each(line, &costs->lines)
		heaviest = fmax(heaviest, line->total);
	vector_for_each(line, &costs->lines)
		add_row(functions, line, total_weight,
			line->total > heaviest / 2 ? STYLE_BOLD : STYLE_PLAIN, &table);
	page_add_table(page, "lines", &table);
	page_add_omitted_rows(page, costs->omitted_count,
			      compute_share(costs->omitted_total, total_weight));
}

struct error *lines_show(struct functions *functions, const struct weights *weights,
			 const struct matches *matches, enum unit unit, struct page *page)
{
	scoped(line_costs) struct line_costs costs = {};
	scoped(buffer) struct buffer name = {0};
	struct function function = functions_get(functions, matches->last);

	line_costs_compute(functions, weights, matches, &costs);
	name_append(&name, function.name, strlen(function.name), NAME_BARE);
	if (costs.lines.count && !costs.has_numbers)
		return error_create(
			ENOENT,
			"the trace has no source lines for %s in %s; they need debug info "
			"(-g) and a recording without --no-inline, or 'unspool symbolize'",
			buffer_get_string(&name), function.module);
	if (matches->count > 1)
		buffer_printf(&name, " and %zu more that match", matches->count - 1);
	page_add_paragraph(page, STYLE_PLAIN, "Lines of %s", buffer_get_string(&name));
	line_costs_keep_heaviest(&costs, page_get_row_limit(page, 0));
	show_lines(functions, &costs, weights->total, unit, page);
	return nullptr;
}
