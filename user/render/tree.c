#include "render/tree.h"

#include "analysis/call_tree.h"

/* JSON has no screen to fit, but a complete tree can have more nodes than the trace has samples. */
constexpr size_t MAX_JSON_NODES = 1000;
constexpr size_t MAX_INDENT_LEVELS = 100;

struct tree_view {
	const struct functions *functions;
	struct call_tree tree;
	double total_weight;
	bool is_json; /* JSON has a separate qualifier column */
};

static void append_name(const struct tree_view *view, function_id id, struct buffer *out)
{
	struct function function = functions_get(view->functions, id);
	scoped(buffer) struct buffer name = {};

	name_append(&name, function.name, strlen(function.name), view->tree.name_detail);
	function.name = buffer_get_string(&name);
	function.qualifier = view->is_json ? "" : function.qualifier;
	function_append_label(function, out);
	buffer_append_char(out, '\0');
}

/* `has_next_sibling` describes the row and each of its ancestors, indexed by depth. */
static void append_indent(const bool *has_next_sibling, size_t depth, struct buffer *out)
{
	for (size_t i = depth > MAX_INDENT_LEVELS ? depth - MAX_INDENT_LEVELS : 1; i < depth; i++)
		buffer_append_string(out, has_next_sibling[i] ? "| " : "  ");
	if (depth)
		buffer_append_string(out, has_next_sibling[depth] ? "|-" : "`-");
}

static void add_row(const struct tree_view *view, const struct call_tree_row *row,
		    const bool *has_next_sibling, struct table *table)
{
	const function_id *ids = &view->tree.functions.items[row->first_function];
	struct function last = functions_get(view->functions, ids[row->function_count - 1]);
	scoped(buffer) struct buffer names = {};
	scoped(buffer) struct buffer indent = {};

	for (size_t i = 0; i < row->function_count; i++)
		append_name(view, ids[i], &names);
	append_indent(has_next_sibling, row->depth, &indent);
	table_add_number(table, row->depth);
	table_add_number(table, compute_share(row->total, view->total_weight))->style = STYLE_BOLD;
	table_add_number(table, compute_share(row->self, view->total_weight));
	table_add_number(table, row->total);
	table_add_number(table, row->self);
	table_indent(table, table_add_list(table, names.data, names.size),
		     buffer_get_string(&indent));
	table_add_text(table, last.module)->style = STYLE_FAINT;
	table_add_text(table, last.qualifier);
}

/* `callers_of` is nullptr for the tree from the roots down. */
static void show_tree(struct functions *functions, const struct weights *weights,
		      const struct matches *callers_of, struct table *table, struct page *page)
{
	size_t max_rows =
		page->is_json && !page->rows ? MAX_JSON_NODES : page_get_row_limit(page, 0);
	struct call_tree_options options = {
		.callers_of = callers_of,
		.max_rows = max_rows,
		.folds = !page->is_json && max_rows != SIZE_MAX,
	};
	struct tree_view view = {
		.functions = functions, .total_weight = weights->total, .is_json = page->is_json};
	scoped(vector) VECTOR(bool) has_next_sibling = {};

	call_tree_build(functions, weights, options, &view.tree);
	vector_for_each(row, &view.tree.rows) {
		*vector_get_or_extend(&has_next_sibling, row->depth) = row->has_next_sibling;
		add_row(&view, row, has_next_sibling.items, table);
	}
	page_add_table(page, callers_of ? "callers" : "tree", table);
	if (view.tree.heaviest_omitted)
		page_add_paragraph(
			page, STYLE_FAINT,
			"Branches of %s or less are left out; -n shows more rows",
			format_share(compute_share(view.tree.heaviest_omitted, weights->total))
				.text);
	call_tree_deinit(&view.tree);
}

void tree_show(struct functions *functions, const struct weights *weights, enum unit unit,
	       struct page *page)
{
	static const struct column columns[] = {
		{nullptr, "depth", COLUMN_NUMBER},    {"Total", "total_share", COLUMN_SHARE},
		{"Self", "self_share", COLUMN_SHARE}, {"", "total", COLUMN_AMOUNT},
		{nullptr, "self", COLUMN_AMOUNT},     {"Function", "function", COLUMN_FUNCTION},
		{nullptr, "module", COLUMN_TEXT},     {nullptr, "qualifier", COLUMN_TEXT},
	};
	scoped(table) struct table table = TABLE_OF(columns, unit);

	show_tree(functions, weights, nullptr, &table, page);
}

void tree_show_callers(struct functions *functions, const struct weights *weights,
		       const struct matches *matches, enum unit unit, struct page *page)
{
	static const struct column columns[] = {
		{nullptr, "depth", COLUMN_NUMBER},
		{"Total", "total_share", COLUMN_SHARE},
		{nullptr, nullptr, COLUMN_SHARE},
		{"", "total", COLUMN_AMOUNT},
		{nullptr, nullptr, COLUMN_AMOUNT},
		{"Function and its callers", "function", COLUMN_CALLERS},
		{nullptr, "module", COLUMN_TEXT},
		{nullptr, "qualifier", COLUMN_TEXT},
	};
	scoped(table) struct table table = TABLE_OF(columns, unit);

	show_tree(functions, weights, matches, &table, page);
}
