/* `report --waits` and `report --wakers`. */
#pragma once

#include "analysis/wait_groups.h"
#include "render/page.h"

struct wait_view {
	struct functions *functions;
	struct wait_log *selected;   /* the waits that pass the filters */
	struct wait_log *unfiltered; /* with CPU samples; only for wakers_show() */
	uint64_t start_realtime_ns;  /* which times are relative to */
	bool keeps_idle;
	struct page *page;
};

void waits_show(const struct wait_view *view);
void wakers_show(const struct wait_view *view);

/* The rest is shared by both views. */

/*
 * Adds the selected waits to `groups` and sorts them. Waits that did not end are omitted, unless
 * view->keeps_idle is set or there are no others.
 */
void wait_view_build_groups(const struct wait_view *view, bool includes_runnable,
			    struct wait_groups *groups);
/*
 * Adds a COLUMN_CALLERS cell for `path`, or with `fallback` if `path` is empty. With `omits_leaf`,
 * a narrow text column starts at the program's function instead of the library call.
 */
void wait_view_add_path(const struct wait_view *view, const call_path *path, bool omits_leaf,
			const char *fallback, struct table *table);
/* Appends the heaviest lock of `group`, and the number of its other locks. */
void wait_view_append_locks(const struct wait_view *view, const struct wait_group *group,
			    struct buffer *out);
/* Adds a cell with the same text. */
void wait_view_add_locks(const struct wait_view *view, const struct wait_group *group,
			 struct table *table);
/* Adds a cell with the innermost calls that all members of `group` share. */
void wait_view_add_site(const struct wait_view *view, const struct wait_group *group,
			bool omits_leaf, struct table *table);
/* Prints the number and share of the groups after the first `row_count`. */
void wait_view_add_omitted_rows(const struct wait_view *view, const struct wait_groups *groups,
				size_t row_count);
