/* Lays out the tables of `top`. */
#pragma once

#include "render/screen.h"
#include "render/top/model.h"

enum top_view : uint8_t { TOP_FUNCTIONS, TOP_CALLS, TOP_THREADS };

/* What the user has chosen. Zeroed, it is the initial view. */
struct top_selection {
	enum top_view view;
	bool sorts_by_total;
	bool is_paused;
	uint32_t tid; /* if not 0, the only thread whose functions count */
	struct buffer search;
	struct functions names; /* has only `function`, since pruning renumbers the model's */
	function_id function;	/* of TOP_CALLS */
	size_t first_row;	/* the scroll position */
};

/* The rows of a drawn table. */
struct top_rows {
	VECTOR(uint32_t) ids; /* of the visible ones: a function_id, or a tid */
	size_t first_line;    /* on the screen */
	size_t count;	      /* including those that are not visible */
};

/* Fills `screen`, except for its last line. */
void top_draw(struct top_model *model, struct top_selection *selection, struct screen *screen,
	      struct top_rows *rows);
