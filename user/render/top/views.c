#include "render/top/views.h"

#include <fnmatch.h>

#include "analysis/names.h"
#include "base/clock.h"
#include "render/ranking_table.h"

constexpr size_t MAX_HEADER_THREADS = 3;

struct drawing {
	struct top_model *model;
	struct top_selection *selection;
	struct screen *screen;
	struct top_rows *rows;
	struct table table;
	size_t max_rows;
};

static void print_load(const struct top_model *model, const struct top_selection *selection,
		       struct screen *screen)
{
	const struct streaming_ranking *stream = &model->stream;
	double rate = compute_share(stream->ranking.total, model->elapsed_ns);
	enum unit unit = measure_get_unit(stream->recording, stream->measure);
	scoped(buffer) struct buffer load = {};

	if (selection->is_paused)
		buffer_append_string(&load, "Paused: ");
	if (selection->tid)
		buffer_printf(&load, "Thread %u: ", selection->tid);
	if (unit != UNIT_NANOSECONDS) {
		buffer_printf(&load, "%s ", format_weight(rate * NS_PER_SECOND, unit).text);
		append_measure_subject(&load, stream->recording, stream->measure);
		buffer_append_string(&load, " a second");
	} else if (measure_is_wall(stream->measure)) {
		buffer_printf(&load, "%.1f active threads, %zu idle", rate, stream->idle_threads);
	} else {
		buffer_printf(&load, "%.0f%% of a CPU", 100 * rate);
	}
	screen_add_paragraph(
		screen, STYLE_BOLD, "%s; %s sample%s so far, %s lost, %s truncated",
		buffer_get_string(&load), units_format_count(model->sample_count).text,
		get_plural_suffix(model->sample_count),
		format_share(compute_share(model->lost_count, model->sample_count)).text,
		format_share(compute_share(model->truncated_count, model->sample_count)).text);
}

static void print_busiest_threads(const struct top_model *model, struct screen *screen)
{
	scoped(buffer) struct buffer text = {};

	for (size_t i = 0; i < MIN(model->threads.count, MAX_HEADER_THREADS); i++) {
		const struct top_thread *thread = &model->threads.items[i];

		buffer_printf(
			&text, "%s%s (%u) %s", i ? ", " : "Threads: ", thread->name, thread->tid,
			format_share(compute_share(thread->weight, model->thread_total)).text);
	}
	if (model->threads.count > MAX_HEADER_THREADS)
		buffer_printf(&text, ", %zu more", model->threads.count - MAX_HEADER_THREADS);
	screen_add_paragraph(screen, STYLE_FAINT, "%s",
			     text.size ? buffer_get_string(&text) : "No thread has run");
}

/* Matches a part of `name` in any case, or with `*` a part of it as a pattern. */
static bool matches_search(const struct drawing *drawing, const char *name)
{
	struct buffer *search = &drawing->selection->search;

	if (!search->size)
		return true;

	scoped(memory) char *pattern = alloc_printf("*%s*", buffer_get_string(search));
	scoped(buffer) struct buffer bare_name = {};

	name_append(&bare_name, name, strlen(name), NAME_BARE);
	return fnmatch(pattern, buffer_get_string(&bare_name), FNM_CASEFOLD) == 0;
}

/* Counts a row. Returns whether it is visible. */
static bool add_row(struct drawing *drawing, uint32_t id)
{
	if (drawing->rows->count++ - drawing->selection->first_row >= drawing->max_rows)
		return false;
	vector_push(&drawing->rows->ids, id);
	return true;
}

static int compare_totals(const void *left_id, const void *right_id, void *context)
{
	const struct ranking *ranking = context;
	function_id left = *(const function_id *)left_id, right = *(const function_id *)right_id;

	return COMPARE(ranking->costs.items[right].total, ranking->costs.items[left].total) ?:
		       functions_compare(ranking->functions, left, right);
}

static void tabulate_functions(struct drawing *drawing)
{
	struct ranking *ranking = &drawing->model->stream.ranking;
	const struct top_selection *selection = drawing->selection;
	bool lists_callers = selection->sorts_by_total || selection->search.size;
	size_t count;
	scoped(memory) function_id *order = ranking_sort(ranking, &count);

	if (selection->sorts_by_total)
		qsort_r(order, count, sizeof(*order), compare_totals, ranking);
	for (size_t i = 0; i < count; i++)
		if ((lists_callers || ranking->costs.items[order[i]].self > 0) &&
		    matches_search(drawing, functions_get(ranking->functions, order[i]).name))
			add_row(drawing, order[i]);
	ranking_tabulate_functions(ranking, drawing->rows->ids.items, drawing->rows->ids.count,
				   UNIT_NONE, &drawing->table);
}

struct neighbor {
	bool is_callee;
	double weight;
	function_id function;
};

static int compare_neighbors(const void *left_item, const void *right_item)
{
	const struct neighbor *left = left_item, *right = right_item;

	return COMPARE(left->is_callee, right->is_callee) ?: COMPARE(right->weight, left->weight);
}

static void tabulate_calls(struct drawing *drawing, function_id selected, double total)
{
	static const struct column columns[] = {
		{"Share", nullptr, COLUMN_SHARE}, {"Role", nullptr, COLUMN_TEXT}, FUNCTION_COLUMNS};
	const struct top_model *model = drawing->model;
	scoped(vector) VECTOR(struct neighbor) neighbors = {};

	for (uint32_t id = 1; id < model->calls.of_key.count; id++) {
		const struct top_call *call = intern_get_key(&model->calls.keys, id);
		bool is_callee = call->caller == selected;

		if (is_callee != (call->callee == selected) && model->calls.of_key.items[id] >= 1)
			vector_push(&neighbors,
				    (struct neighbor){is_callee, model->calls.of_key.items[id],
						      is_callee ? call->callee : call->caller});
	}
	vector_sort(&neighbors, compare_neighbors);
	drawing->table = TABLE_OF(columns, UNIT_NONE);
	vector_for_each(neighbor, &neighbors) {
		struct function function =
			functions_get(&model->stream.functions, neighbor->function);

		if (!matches_search(drawing, function.name) ||
		    !add_row(drawing, neighbor->function))
			continue;
		table_add_number(&drawing->table, MIN(compute_share(neighbor->weight, total), 1))
			->style = STYLE_BOLD;
		table_add_text(&drawing->table, neighbor->is_callee ? "callee" : "caller");
		ranking_add_function_cells(&drawing->table, function, STYLE_PLAIN);
	}
}

static void tabulate_threads(struct drawing *drawing)
{
	static const struct column columns[] = {
		{"Share", nullptr, COLUMN_SHARE},  {"TID", nullptr, COLUMN_NUMBER},
		{"Thread", nullptr, COLUMN_TEXT},  {"PID", nullptr, COLUMN_NUMBER},
		{"Process", nullptr, COLUMN_TEXT},
	};
	struct table *table = &drawing->table;

	*table = TABLE_OF(columns, UNIT_NONE);
	vector_for_each(thread, &drawing->model->threads) {
		if (!matches_search(drawing, thread->name) || !add_row(drawing, thread->tid))
			continue;
		table_add_number(table, compute_share(thread->weight, drawing->model->thread_total))
			->style = STYLE_BOLD;
		table_add_number(table, thread->tid);
		table_add_text(table, thread->name);
		table_add_number(table, thread->pid);
		table_add_text(table, thread->process_name);
	}
}

/* Prints the line about the selected function. Returns its id in the model, and its total weight.
 */
static function_id print_selected_function(struct drawing *drawing, double *total)
{
	struct ranking *ranking = &drawing->model->stream.ranking;
	struct function function =
		functions_get(&drawing->selection->names, drawing->selection->function);
	function_id id = functions_add(ranking->functions, &function);
	const struct cost *cost = vector_get_or_extend(&ranking->costs, id);
	scoped(buffer) struct buffer name = {};

	name_append(&name, function.name, strlen(function.name), NAME_BARE);
	screen_add_paragraph(drawing->screen, STYLE_PLAIN,
			     "Callers and callees of %s: %s self, %s total",
			     buffer_get_string(&name),
			     format_share(compute_share(cost->self, ranking->total)).text,
			     format_share(compute_share(cost->total, ranking->total)).text);
	*total = cost->total;
	return id;
}

void top_draw(struct top_model *model, struct top_selection *selection, struct screen *screen,
	      struct top_rows *rows)
{
	struct drawing drawing = {model, selection, screen, rows};
	function_id selected = 0;
	double selected_total = 0;

	print_load(model, selection, screen);
	if (selection->view == TOP_CALLS)
		selected = print_selected_function(&drawing, &selected_total);
	else
		print_busiest_threads(model, screen);
	screen_add_blank_line(screen);
	drawing.max_rows = screen_get_free_lines(screen, 2);
	rows->first_line = screen->lines + 1;
	rows->count = rows->ids.count = 0;
	if (selection->view == TOP_FUNCTIONS)
		tabulate_functions(&drawing);
	else if (selection->view == TOP_CALLS)
		tabulate_calls(&drawing, selected, selected_total);
	else
		tabulate_threads(&drawing);
	table_print(&drawing.table, screen);
	table_release(&drawing.table);
}
