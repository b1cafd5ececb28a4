#include "render/wait_view.h"

#include "analysis/names.h"
#include "analysis/sums.h"
#include "profile/wait_frames.h"

void wait_view_build_groups(const struct wait_view *view, bool includes_runnable,
			    struct wait_groups *groups)
{
	bool has_ended_wait = false;
	uint64_t omitted_count = 0;
	double omitted_weight = 0;

	vector_for_each(entry, &view->selected->entries)
		has_ended_wait |= entry->kind != WAIT_RUNNABLE && !entry->is_open;
	vector_for_each(entry, &view->selected->entries) {
		if (entry->kind == WAIT_RUNNABLE && !includes_runnable)
			continue;
		if (entry->is_open && entry->kind != WAIT_RUNNABLE && has_ended_wait &&
		    !view->keeps_idle) {
			omitted_count++;
			omitted_weight += (double)entry->weight;
		} else {
			wait_groups_add(groups, entry, entry->weight);
		}
	}
	wait_groups_sort(groups);
	if (view->page->is_json)
		buffer_printf(page_begin_member(view->page, "unended_weight"), "%.0f",
			      omitted_weight);
	if (omitted_count)
		page_add_paragraph(view->page, STYLE_PLAIN,
				   "Set aside: %s in %s wait%s that did not end (--idle keeps %s)",
				   format_weight(omitted_weight, UNIT_NANOSECONDS).text,
				   units_format_count(omitted_count).text,
				   get_plural_suffix(omitted_count),
				   omitted_count == 1 ? "it" : "them");
}

void wait_view_add_path(const struct wait_view *view, const call_path *path, bool omits_leaf,
			const char *fallback, struct table *table)
{
	scoped(buffer) struct buffer names = {};

	for (size_t i = omits_leaf && path->count > 1 && !view->page->is_json; i < path->count;
	     i++) {
		const char *name = functions_get(view->functions, path->items[i]).name;

		/* JSON would join a list with spaces, which names can contain. */
		if (view->page->is_json && names.size)
			buffer_append_string(&names, " <- ");
		name_append(&names, name, strlen(name), NAME_BARE);
		if (!view->page->is_json)
			buffer_append_char(&names, '\0');
	}
	if (path->count)
		table_add_list(table, names.data, names.size);
	else
		table_add_text(table, fallback);
}

void wait_view_append_locks(const struct wait_view *view, const struct wait_group *group,
			    struct buffer *out)
{
	scoped(sums) struct sums weight_of_lock = {};
	string_id heaviest = 0;
	double max_weight = 0;

	vector_for_each(member, &group->members) {
		string_id lock =
			wait_labels_find_lock(view->selected->profile, member->entry->labels);
		double weight = lock ? sums_add(&weight_of_lock, &lock, sizeof(lock),
						(double)member->weight) :
				       0;

		if (weight > max_weight) {
			max_weight = weight;
			heaviest = lock;
		}
	}
	buffer_append_string(out, profile_get_string(view->selected->profile, heaviest));
	if (intern_get_count(&weight_of_lock.keys) > 1)
		buffer_printf(out, " (+%u)", intern_get_count(&weight_of_lock.keys) - 1);
}

void wait_view_add_locks(const struct wait_view *view, const struct wait_group *group,
			 struct table *table)
{
	scoped(buffer) struct buffer text = {};

	wait_view_append_locks(view, group, &text);
	table_add_text(table, buffer_get_string(&text));
}

void wait_view_add_site(const struct wait_view *view, const struct wait_group *group,
			bool omits_leaf, struct table *table)
{
	scoped(vector) call_path path = {};

	wait_group_find_common_path(view->functions, group, false, &path);
	wait_view_add_path(view, &path, omits_leaf, RUN_QUEUE_NAME, table);
}

void wait_view_add_omitted_rows(const struct wait_view *view, const struct wait_groups *groups,
				size_t row_count)
{
	double weight = 0;

	for (size_t i = row_count; i < groups->list.count; i++)
		weight += groups->list.items[i].weight;
	page_add_omitted_rows(view->page, groups->list.count - row_count,
			      compute_share(weight, groups->total));
}
