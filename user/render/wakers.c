/* `report --wakers`: pairs of waiting site and waking site, and what the wakers were doing. */
#include "analysis/names.h"
#include "analysis/sums.h"
#include "analysis/waker_activity.h"
#include "render/wait_view.h"

constexpr size_t MAX_DETAILED_PAIRS = 5;
constexpr size_t MAX_ACTIVITY_ROWS = 4;
constexpr size_t MAX_JSON_ACTIVITY_ROWS = 100;
constexpr size_t MAX_PRINTED_FRAMES = 12;
constexpr size_t DETAIL_LINE_COUNT = 16;
constexpr double MIN_ACTIVITY_SHARE = 0.02;

static void add_waker_site(const struct wait_view *view, const struct wait_group *group,
			   struct table *table)
{
	scoped(vector) call_path path = {};

	wait_group_find_common_path(view->functions, group, true, &path);
	wait_view_add_path(view, &path, true, waker_kind_get_name(group->key.waker), table);
}

static void show_pairs(const struct wait_view *view, const struct wait_groups *pairs)
{
	static const struct column columns[] = {
		{"#", "rank", COLUMN_NUMBER},
		{"Share", "share", COLUMN_SHARE},
		{"", "weight", COLUMN_AMOUNT, .is_minor = true},
		{"Kind", "kind", COLUMN_TEXT},
		{"Lock", "lock", COLUMN_TEXT, .is_minor = true},
		{"Waiting in", "stack", COLUMN_CALLERS},
		{nullptr, "waker", COLUMN_TEXT},
		{"Woken by", "waker_stack", COLUMN_CALLERS},
	};
	scoped(table) struct table table = TABLE_OF(columns, UNIT_NANOSECONDS);
	size_t row_count =
		MIN(page_get_row_limit(view->page, DETAIL_LINE_COUNT), pairs->list.count);

	for (size_t i = 0; i < row_count; i++) {
		const struct wait_group *pair = &pairs->list.items[i];

		table_add_number(&table, (double)i + 1);
		table_add_number(&table, compute_share(pair->weight, pairs->total))->style =
			STYLE_BOLD;
		table_add_number(&table, pair->weight);
		table_add_text(&table, wait_kind_get_name(pair->key.kind));
		wait_view_add_locks(view, pair, &table);
		wait_view_add_site(view, pair, true, &table);
		table_add_text(&table, waker_kind_get_name(pair->key.waker));
		add_waker_site(view, pair, &table);
	}
	page_add_table(view->page, "wakers", &table);
	wait_view_add_omitted_rows(view, pairs, row_count);
}

/* The heaviest thread and stack on one side of a pair. */
struct side_summary {
	thread_id thread;
	stack_id stack;
	double stack_weight;
	uint32_t thread_count;
};

static struct side_summary summarize_side(const struct wait_view *view,
					  const struct wait_group *group, bool of_wakers)
{
	scoped(sums) struct sums weight_of_task = {};
	scoped(sums) struct sums weight_of_path = {};
	scoped(vector) call_path path = {};
	struct side_summary summary = {};
	double max_task_weight = 0;
	stack_id path_stack = 0;

	vector_for_each(member, &group->members) {
		const struct log_entry *entry = member->entry;
		struct related side =
			of_wakers ? *profile_get_related(view->selected->profile, entry->related) :
				    (struct related){entry->thread, entry->stack};
		uint32_t task = wait_log_get_task(view->selected, side.thread);
		double weight =
			sums_add(&weight_of_task, &task, sizeof(task), (double)member->weight);

		if (weight > max_task_weight) {
			max_task_weight = weight;
			summary.thread = side.thread;
		}
		if (side.stack != path_stack)
			call_path_from_stack(view->functions, side.stack, true, &path);
		path_stack = side.stack;
		weight = sums_add(&weight_of_path, path.items, path.count * sizeof(*path.items),
				  (double)member->weight);
		if (weight > summary.stack_weight) {
			summary.stack_weight = weight;
			summary.stack = side.stack;
		}
	}
	summary.thread_count = intern_get_count(&weight_of_task.keys);
	return summary;
}

static void append_threads(const struct wait_view *view, struct side_summary side,
			   struct buffer *out)
{
	const struct thread *thread = profile_get_thread(view->selected->profile, side.thread);

	buffer_printf(out, "%s %u", profile_get_string(view->selected->profile, thread->name),
		      thread->tid);
	if (side.thread_count > 1)
		buffer_printf(out, " and %u more", side.thread_count - 1);
}

static void show_side(const struct wait_view *view, const struct wait_group *pair, bool of_wakers)
{
	struct side_summary side = summarize_side(view, pair, of_wakers);
	scoped(buffer) struct buffer text = {};
	scoped(vector) call_path path = {};
	size_t max_count = view->page->rows ? SIZE_MAX : MAX_PRINTED_FRAMES;

	append_threads(view, side, &text);
	if (side.stack_weight < 0.995 * pair->weight)
		buffer_printf(&text, ", %s",
			      format_share(compute_share(side.stack_weight, pair->weight)).text);
	call_path_from_stack(view->functions, side.stack, true, &path);
	for (size_t i = 0; i < MIN(path.count, max_count); i++) {
		const char *name = functions_get(view->functions, path.items[i]).name;

		buffer_append_string(&text, i ? " <- " : " in ");
		name_append(&text, name, strlen(name), NAME_BARE);
	}
	page_add_paragraph(view->page, STYLE_PLAIN, "%s: %s%s", of_wakers ? "Waker" : "Waiter",
			   buffer_get_string(&text), path.count > max_count ? " <- ..." : "");
}

static void show_activity(const struct wait_view *view, const struct wait_groups *activity,
			  const char *title, const char *key)
{
	const struct column columns[] = {
		{"Share", "share", COLUMN_SHARE},
		{"State", "kind", COLUMN_TEXT},
		{"Thread", "thread", COLUMN_TEXT, .is_minor = true},
		{title, "stack", COLUMN_CALLERS},
	};
	scoped(table) struct table table = TABLE_OF(columns, UNIT_NANOSECONDS);
	bool is_json = view->page->is_json;
	size_t row_count =
		MIN(activity->list.count, is_json ? MAX_JSON_ACTIVITY_ROWS : MAX_ACTIVITY_ROWS);

	for (size_t i = 0; i < row_count; i++) {
		const struct wait_group *group = &activity->list.items[i];
		double share = compute_share(group->weight, activity->total);
		scoped(buffer) struct buffer threads = {};

		if (i && share < MIN_ACTIVITY_SHARE && !is_json)
			break;
		append_threads(view, summarize_side(view, group, false), &threads);
		table_add_number(&table, share)->style = STYLE_BOLD;
		table_add_text(&table, wait_kind_get_name(group->key.kind));
		table_add_text(&table, buffer_get_string(&threads));
		wait_view_add_site(view, group, false, &table);
	}
	if (row_count || is_json)
		page_add_table(view->page, key, &table);
}

/* Whether a noticeable part of `activity` is waits that another thread ended. */
static bool has_chain(const struct wait_groups *activity)
{
	double weight = 0;

	vector_for_each(group, &activity->list)
		vector_for_each(member, &group->members)
			weight += member->entry->waker == WAKER_THREAD ? (double)member->weight : 0;
	return weight > MIN_ACTIVITY_SHARE * activity->total;
}

static void show_detail_title(const struct wait_view *view, const struct wait_group *pair,
			      size_t rank)
{
	scoped(buffer) struct buffer locks = {};

	wait_view_append_locks(view, pair, &locks);
	page_add_paragraph(view->page, STYLE_BOLD, "#%zu: %s of %s waits%s%s%s", rank,
			   format_weight(pair->weight, UNIT_NANOSECONDS).text,
			   wait_kind_get_name(pair->key.kind), locks.size ? " on " : "",
			   buffer_get_string(&locks),
			   pair->key.waker == WAKER_TIMER ? " that timed out" : "");
}

static void show_detail(const struct wait_view *view, struct timelines *timelines,
			const struct wait_group *pair)
{
	scoped(wait_groups) struct wait_groups activity = {.functions = view->functions};
	scoped(wait_groups) struct wait_groups chain_ends = {.functions = view->functions};

	show_side(view, pair, false);
	if (pair->key.waker != WAKER_THREAD) {
		timelines_collect_siblings(timelines, pair, &activity);
		show_activity(view, &activity, "Meanwhile, the process's other threads ran",
			      "other_threads");
		return;
	}
	show_side(view, pair, true);
	timelines_collect_wakers(timelines, pair, false, &activity);
	show_activity(view, &activity, "Meanwhile, the waker was in", "waker_activity");
	if (!has_chain(&activity))
		return;
	timelines_collect_wakers(timelines, pair, true, &chain_ends);
	show_activity(view, &chain_ends, "The chain of waits ended in", "chain_ends");
}

/* A lock's holder is also of interest if the wait timed out, as waits for the GIL do. */
static bool is_explainable(const struct wait_group *pair)
{
	return pair->key.waker == WAKER_THREAD ||
	       (pair->key.kind == WAIT_LOCK && pair->key.waker == WAKER_TIMER);
}

static void show_details(const struct wait_view *view, const struct wait_groups *pairs)
{
	struct page *page = view->page;
	size_t max_count = page->rows || page->is_json ? MAX_DETAILED_PAIRS : 1;
	size_t shown_count = 0;
	scoped(timelines) struct timelines timelines = {};

	timelines_init(&timelines, view->unfiltered);
	if (page->is_json)
		buffer_append_char(page_begin_member(page, "details"), '[');
	/* The first pass skips idle kinds, which are often heavier than contention. */
	for (size_t step = 0; step < 2 * pairs->list.count && shown_count < max_count; step++) {
		size_t index = step % pairs->list.count;
		const struct wait_group *pair = &pairs->list.items[index];

		if (!is_explainable(pair) || wait_kind_is_idle(pair->key.kind) != (step > index))
			continue;
		if (page->is_json)
			buffer_printf(&page->screen.text, "%s{\"rank\": %zu",
				      shown_count ? ",\n " : "", index + 1);
		else
			screen_add_blank_line(&page->screen);
		show_detail_title(view, pair, index + 1);
		show_detail(view, &timelines, pair);
		buffer_append_string(&page->screen.text, page->is_json ? "}" : "");
		shown_count++;
	}
	buffer_append_string(&page->screen.text, page->is_json ? "]" : "");
}

void wakers_show(const struct wait_view *view)
{
	scoped(wait_groups) struct wait_groups pairs = {.functions = view->functions,
							.is_by_waker = true};

	wait_view_build_groups(view, false, &pairs);
	show_pairs(view, &pairs);
	show_details(view, &pairs);
}
