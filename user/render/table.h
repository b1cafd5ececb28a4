/* Rows of typed cells, which are then fitted to a screen or written as JSON. */
#pragma once

#include "base/intern.h"
#include "render/screen.h"
#include "render/weight_format.h"

enum column_kind {
	/* Numbers, aligned to the right: */
	COLUMN_SHARE,		/* a fraction of 1 */
	COLUMN_ROUNDED_SHARE,	/* a fraction of 1, shown as an integer percentage */
	COLUMN_RELATIVE_CHANGE, /* a signed fraction, shown likewise */
	COLUMN_AMOUNT,		/* a weight; the title "" is replaced by the unit's title */
	COLUMN_CHANGE,		/* a difference of weights, with "~" if the cell is faint */
	COLUMN_NUMBER,
	COLUMN_FLAG,
	/* Text, which shares the remaining width: */
	COLUMN_TEXT,
	COLUMN_PATH,
	COLUMN_COMMAND,	 /* a list of arguments */
	COLUMN_FUNCTION, /* or a list of functions, each calling the next */
	COLUMN_CALLERS,	 /* a list of functions, each called by the next */
};

struct column {
	const char *title; /* nullptr omits the column from text output */
	const char *key;   /* nullptr omits the column from JSON */
	enum column_kind kind;
	bool is_minor; /* omitted if the table does not fit a narrow screen */
};

struct cell {
	double number;	 /* NAN if absent */
	uint32_t text;	 /* id in table.texts; 0 if absent */
	uint32_t indent; /* id of a prefix shown before the text */
	enum style style;
};

/* Set `columns`, `column_count` and `unit`, then add cells in row-major order. */
struct table {
	const struct column *columns;
	size_t column_count;
	enum unit unit;
	VECTOR(struct cell) cells;
	struct intern_table texts;
	struct buffer scratch;
};

#define TABLE_OF(column_array, unit) ((struct table){column_array, ARRAY_SIZE(column_array), unit})

void table_release(struct table *table);

/* The result is valid until the next cell is added. */
struct cell *table_add_number(struct table *table, double number);
struct cell *table_add_text(struct table *table, const char *text);
/* Adds a cell for `items`, which are separated by NUL bytes. */
struct cell *table_add_list(struct table *table, const char *items, size_t size);
void table_indent(struct table *table, struct cell *cell, const char *indent);

/* Prints `table` to `screen`, omitting columns that are empty in every row. */
void table_print(const struct table *table, struct screen *screen);
/* Appends `table` to `out` as a JSON array with one object per row. */
void table_append_json(const struct table *table, struct buffer *out);
