#include "render/table.h"

#include "base/text.h"
#include "encoding/json.h"
#include "render/text_fit.h"

enum { COLUMN_GAP = 2, NARROW_SCREEN_WIDTH = 100, MIN_TEXT_WIDTH = 6 };

void table_release(struct table *table)
{
	vector_deinit(&table->cells);
	intern_table_release(&table->texts);
	buffer_release(&table->scratch);
}

struct cell *table_add_number(struct table *table, double number)
{
	vector_push(&table->cells, (struct cell){.number = number});
	return &table->cells.items[table->cells.count - 1];
}

struct cell *table_add_list(struct table *table, const char *items, size_t size)
{
	struct cell *cell = table_add_number(table, NAN);

	table->scratch.size = 0;
	for (size_t position = 0; position < size;) {
		size_t length = strnlen(items + position, size - position);

		if (position)
			buffer_append_char(&table->scratch, FIT_SEPARATOR);
		text_append_printable(&table->scratch, items + position, length);
		position += length + 1;
	}
	cell->text = intern_add(&table->texts, table->scratch.data, table->scratch.size);
	return cell;
}

struct cell *table_add_text(struct table *table, const char *text)
{
	return table_add_list(table, text, strlen(text));
}

void table_indent(struct table *table, struct cell *cell, const char *indent)
{
	cell->indent = intern_add(&table->texts, indent, strlen(indent));
}

static bool is_empty(const struct cell *cell)
{
	return !cell->text && isnan(cell->number);
}

static bool is_text_column(const struct column *column)
{
	return column->kind >= COLUMN_TEXT;
}

static const char *get_column_title(const struct table *table, const struct column *column)
{
	if (column->kind != COLUMN_AMOUNT || !column->title || *column->title)
		return column->title;
	if (table->unit == UNIT_NONE)
		return nullptr;
	if (table->unit == UNIT_BYTES)
		return "Size";
	return table->unit == UNIT_COUNT ? "Count" : "Time";
}

/* Thousands of threads can share one long command line, which is costly to fit. */
struct fitted_commands {
	struct intern_table keys; /* text id and width */
	VECTOR(char *) of_key;
};

static void fitted_commands_release(struct fitted_commands *commands)
{
	vector_for_each(text, &commands->of_key)
		free(*text);
	vector_deinit(&commands->of_key);
	intern_table_release(&commands->keys);
}

struct layout {
	const struct table *table;
	size_t *widths;		  /* by column; 0 hides the column */
	enum name_detail *detail; /* by text */
	struct fitted_commands *commands;
};

static const char *get_fitted_command(const struct layout *layout, uint32_t text, size_t width)
{
	struct fitted_commands *commands = layout->commands;
	size_t key[] = {text, width};
	char **fitted = vector_get_or_extend(&commands->of_key,
					     intern_add(&commands->keys, key, sizeof(key)));

	if (!*fitted) {
		struct buffer out = {0};

		fit_command(&out, intern_get_key(&layout->table->texts, text), width);
		*fitted = buffer_get_string(&out);
	}
	return *fitted;
}

static void append_number(const struct table *table, const struct column *column,
			  const struct cell *cell, struct buffer *out)
{
	struct units_text amount = format_weight(fabs(cell->number), table->unit);

	if (column->kind == COLUMN_SHARE)
		buffer_append_string(out, cell->number ? format_share(cell->number).text : "-");
	else if (column->kind == COLUMN_ROUNDED_SHARE && cell->number)
		buffer_printf(out, "%s%.0f%%", cell->number < 0.005 ? "<" : "",
			      fmax(100 * cell->number, 1));
	else if (column->kind == COLUMN_RELATIVE_CHANGE && cell->number)
		buffer_printf(out, "%+.0f%%", 100 * cell->number);
	else if (column->kind == COLUMN_NUMBER)
		buffer_printf(out, "%.0f", cell->number);
	else if (column->kind == COLUMN_AMOUNT || !cell->number)
		buffer_append_string(out, cell->number ? amount.text : "-");
	else
		buffer_printf(out, "%s%c%s", cell->style == STYLE_FAINT ? "~" : "",
			      cell->number > 0 ? '+' : '-', amount.text);
}

/* Sets `out` to the text of cell `index`, shortened to `width` columns. */
static void render_cell(const struct layout *layout, size_t index, size_t width, struct buffer *out)
{
	const struct table *table = layout->table;
	const struct column *column = &table->columns[index % table->column_count];
	const struct cell *cell = &table->cells.items[index];
	const char *text = intern_get_key(&table->texts, cell->text);

	out->size = 0;
	if (is_empty(cell))
		return;
	fit_keeping_end(out, intern_get_key(&table->texts, cell->indent), width * 2 / 3);
	width -= out->size;
	if (!is_text_column(column))
		append_number(table, column, cell, out);
	else if (column->kind == COLUMN_TEXT)
		fit_keeping_start(out, text, width);
	else if (column->kind == COLUMN_PATH)
		fit_keeping_end(out, text, width);
	else if (column->kind == COLUMN_COMMAND)
		buffer_append_string(out, get_fitted_command(layout, cell->text, width));
	else
		fit_functions(out, text, column->kind == COLUMN_CALLERS, layout->detail[cell->text],
			      width);
}

/* Uses bare names, except for overloads and template instances that would be identical. */
static void choose_detail(const struct layout *layout)
{
	const struct intern_table *texts = &layout->table->texts;
	scoped(buffer) struct buffer name = {0};

	for (enum name_detail detail = NAME_BARE; detail < NAME_FULL; detail++) {
		scoped(intern_table) struct intern_table names = {0};
		scoped(vector) VECTOR(uint32_t) first_text = {0};

		for (uint32_t text = 1; text <= intern_get_count(texts); text++) {
			name.size = 0;
			name_append(&name, intern_get_key(texts, text),
				    intern_get_key_size(texts, text), detail);

			uint32_t *first = vector_get_or_extend(
				&first_text, intern_add(&names, name.data, name.size));

			if (*first)
				layout->detail[*first] = layout->detail[text] = detail + 1;
			else
				*first = text;
		}
	}
}

static size_t get_preferred_width(const struct layout *layout, size_t column, size_t screen_width)
{
	const struct table *table = layout->table;
	const char *title = get_column_title(table, &table->columns[column]);
	scoped(buffer) struct buffer text = {0};
	size_t width = 0;

	if (!title)
		return 0;
	for (size_t index = column; index < table->cells.count; index += table->column_count) {
		render_cell(layout, index, screen_width, &text);
		width = MAX(width, fit_measure_width(text.data, text.size));
	}
	return width ? MAX(width, strlen(title)) : 0;
}

/*
 * Narrows the widest text column until the table fits `screen_width`. The first text column is
 * weighted to shrink last.
 */
static void choose_widths(const struct layout *layout, size_t screen_width)
{
	const struct table *table = layout->table;
	size_t *widths = layout->widths;
	size_t primary_column = SIZE_MAX;
	size_t used = 0;

	for (size_t i = 0; i < table->column_count; i++) {
		widths[i] = get_preferred_width(layout, i, screen_width);
		used += widths[i] ? widths[i] + COLUMN_GAP : 0;
		if (widths[i] && is_text_column(&table->columns[i]))
			primary_column = MIN(primary_column, i);
	}

	bool hides_minor_columns =
		used > screen_width + COLUMN_GAP && screen_width < NARROW_SCREEN_WIDTH;

	for (size_t i = 0; i < table->column_count; i++) {
		if (hides_minor_columns && table->columns[i].is_minor && widths[i]) {
			used -= widths[i] + COLUMN_GAP;
			widths[i] = 0;
		}
	}
	for (; used > screen_width + COLUMN_GAP; used--) {
		size_t *widest = nullptr;
		size_t max_excess = 0;

		for (size_t i = 0; i < table->column_count; i++) {
			bool is_minor = table->columns[i].is_minor;
			size_t excess = widths[i] * (i == primary_column ? 2 : is_minor ? 5 : 3);

			if (is_text_column(&table->columns[i]) && widths[i] > MIN_TEXT_WIDTH &&
			    excess >= max_excess) {
				max_excess = excess;
				widest = &widths[i];
			}
		}
		if (!widest)
			break;
		--*widest;
	}
}

static void print_cell(struct screen *screen, const struct column *column, size_t width,
		       enum style style, const struct buffer *text)
{
	size_t padding = width - MIN(width, fit_measure_width(text->data, text->size));
	size_t left_padding = is_text_column(column) ? 0 : padding;

	buffer_printf(&screen->text, "%*s", (int)left_padding, "");
	screen_append(screen, style, text->data, text->size);
	buffer_printf(&screen->text, "%*s", (int)(padding - left_padding + COLUMN_GAP), "");
}

void table_print(const struct table *table, struct screen *screen)
{
	size_t count = table->column_count;
	scoped(memory) size_t *widths = alloc_zeroed(count, sizeof(*widths));
	scoped(memory) enum name_detail *detail =
		alloc_zeroed(intern_get_count(&table->texts) + 1, sizeof(*detail));
	scoped(buffer) struct buffer text = {0};
	scoped(fitted_commands) struct fitted_commands commands = {0};
	struct layout layout = {table, widths, detail, &commands};

	if (!count || !table->cells.count)
		return;
	choose_detail(&layout);
	choose_widths(&layout, screen->width);
	for (size_t i = 0; i < count; i++) {
		if (!widths[i])
			continue;
		text.size = 0;
		fit_keeping_start(&text, get_column_title(table, &table->columns[i]), widths[i]);
		print_cell(screen, &table->columns[i], widths[i], STYLE_BOLD, &text);
	}
	screen_end_line(screen);
	for (size_t index = 0; index < table->cells.count; index++) {
		size_t column = index % count;

		if (widths[column]) {
			render_cell(&layout, index, widths[column], &text);
			print_cell(screen, &table->columns[column], widths[column],
				   table->cells.items[index].style, &text);
		}
		if (column == count - 1)
			screen_end_line(screen);
	}
}

static void append_json_value(const struct table *table, const struct column *column,
			      const struct cell *cell, struct buffer *out)
{
	if (is_empty(cell)) {
		buffer_append_string(out, "null");
	} else if (is_text_column(column)) {
		scoped(memory) char *text = alloc_string(intern_get_key(&table->texts, cell->text));

		for (char *position = text; (position = strchr(position, FIT_SEPARATOR));)
			*position = ' ';
		json_append_text(out, text);
	} else if (column->kind == COLUMN_FLAG) {
		buffer_append_string(out, cell->number ? "true" : "false");
	} else {
		buffer_printf(out, column->kind <= COLUMN_RELATIVE_CHANGE ? "%.6g" : "%.0f",
			      cell->number);
	}
}

void table_append_json(const struct table *table, struct buffer *out)
{
	buffer_append_char(out, '[');
	for (size_t row = 0; row < table->cells.count; row += table->column_count) {
		const char *separator = row ? ",\n  {" : "\n  {";

		for (size_t i = 0; i < table->column_count; i++) {
			if (!table->columns[i].key)
				continue;
			buffer_printf(out, "%s\"%s\": ", separator, table->columns[i].key);
			append_json_value(table, &table->columns[i], &table->cells.items[row + i],
					  out);
			separator = ", ";
		}
		buffer_append_char(out, '}');
	}
	buffer_append_char(out, ']');
}
