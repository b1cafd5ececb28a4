/* `report --waits`: the distribution of wait lengths at each call site, and the longest waits. */
#include "base/clock.h"
#include "profile/wait_frames.h"
#include "render/wait_view.h"

/* So that one site does not fill the list of the longest waits. */
constexpr size_t MAX_LONGEST_PER_SITE = 3;
constexpr size_t DEFAULT_JSON_LONGEST_COUNT = 100;

typedef VECTOR(const struct log_entry *) wait_list;

static int compare_lengths(const void *left_item, const void *right_item)
{
	const struct log_entry *left = *(const struct log_entry *const *)left_item;
	const struct log_entry *right = *(const struct log_entry *const *)right_item;

	return COMPARE(right->weight, left->weight) ?: COMPARE(left, right);
}

/* Sets `out` to the individual waits of `group`, longest first. */
static void list_individual_waits(const struct wait_group *group, wait_list *out)
{
	out->count = 0;
	vector_for_each(member, &group->members)
		if (log_entry_is_individual(member->entry))
			vector_push(out, member->entry);
	vector_sort(out, compare_lengths);
}

/* The nearest-rank percentile. */
static double get_percentile(const wait_list *waits, size_t percent)
{
	if (!waits->count)
		return NAN;
	return (double)waits->items[waits->count - howmany(waits->count * percent, 100)]->weight;
}

/* Returns whether over 1% of the time of `group` is not in individual waits. */
static bool add_site_row(const struct wait_view *view, const struct wait_group *group,
			 struct table *table)
{
	scoped(vector) wait_list waits = {};
	double individual_weight = 0;

	list_individual_waits(group, &waits);
	vector_for_each(wait, &waits)
		individual_weight += (double)(*wait)->weight;
	table_add_number(table, group->weight)->style = STYLE_BOLD;
	table_add_number(table, compute_share(individual_weight, group->weight));
	table_add_number(table, (double)waits.count);
	table_add_number(table, get_percentile(&waits, 50));
	table_add_number(table, get_percentile(&waits, 99));
	table_add_number(table, get_percentile(&waits, 100));
	table_add_text(table, wait_kind_get_name(group->key.kind));
	wait_view_add_locks(view, group, table);
	wait_view_add_site(view, group, true, table);
	return individual_weight < 0.99 * group->weight;
}

static void show_sites(const struct wait_view *view, const struct wait_groups *groups)
{
	static const struct column columns[] = {
		{"Total", "weight", COLUMN_AMOUNT},
		{"Timed", "individual_share", COLUMN_ROUNDED_SHARE},
		{"Count", "count", COLUMN_NUMBER},
		{"Median", "median", COLUMN_AMOUNT},
		{"p99", "p99", COLUMN_AMOUNT},
		{"Max", "max", COLUMN_AMOUNT},
		{"Kind", "kind", COLUMN_TEXT},
		{"Lock", "lock", COLUMN_TEXT, .is_minor = true},
		{"Waiting in", "stack", COLUMN_CALLERS},
	};
	scoped(table) struct table table = TABLE_OF(columns, UNIT_NANOSECONDS);
	size_t row_count = MIN(page_get_row_limit(view->page, view->page->screen.height / 2),
			       groups->list.count);
	bool has_partial_row = false;

	for (size_t i = 0; i < row_count; i++)
		has_partial_row |= add_site_row(view, &groups->list.items[i], &table);
	page_add_table(view->page, "wait_sites", &table);
	wait_view_add_omitted_rows(view, groups, row_count);
	if (has_partial_row)
		page_add_paragraph(
			view->page, STYLE_FAINT,
			"Count to Max cover the Timed share; shorter waits were sampled");
}

static void add_longest_row(const struct wait_view *view, const struct log_entry *wait,
			    struct table *table)
{
	const struct profile *profile = view->selected->profile;
	const struct related *waker = profile_get_related(profile, wait->related);
	const struct thread *thread = profile_get_thread(profile, wait->thread);
	const struct thread *waker_thread = profile_get_thread(profile, waker->thread);
	int64_t start_ns = (int64_t)(wait->start_ns - view->start_realtime_ns);
	scoped(memory) char *start = alloc_printf("%.3fs", (double)start_ns / NS_PER_SECOND);
	scoped(vector) call_path path = {};

	table_add_number(table, (double)wait->weight)->style = STYLE_BOLD;
	table_add_text(table, start);
	table_add_number(table, (double)start_ns);
	table_add_number(table, thread->tid);
	table_add_text(table, profile_get_string(profile, thread->name));
	table_add_text(table, wait_kind_get_name(wait->kind));
	table_add_text(table,
		       profile_get_string(profile, wait_labels_find_lock(profile, wait->labels)));
	call_path_from_stack(view->functions, wait->kind == WAIT_RUNNABLE ? 0 : wait->stack, true,
			     &path);
	wait_view_add_path(view, &path, true, RUN_QUEUE_NAME, table);
	table_add_text(table, waker_kind_get_name(wait->waker));
	table_add_number(table, waker->thread ? (double)waker_thread->tid : NAN);
	call_path_from_stack(view->functions, waker->stack, true, &path);
	wait_view_add_path(view, &path, true,
			   wait->kind == WAIT_RUNNABLE ? "" : waker_kind_get_name(wait->waker),
			   table);
}

static void list_longest_waits(const struct wait_groups *groups, size_t max_per_site,
			       bool keeps_idle, wait_list *out)
{
	scoped(vector) wait_list waits = {};

	vector_for_each(group, &groups->list) {
		if (!keeps_idle && wait_kind_is_idle(group->key.kind))
			continue;
		list_individual_waits(group, &waits);
		for (size_t i = 0; i < MIN(waits.count, max_per_site); i++)
			vector_push(out, waits.items[i]);
	}
	vector_sort(out, compare_lengths);
}

static void show_longest(const struct wait_view *view, const struct wait_groups *groups)
{
	static const struct column columns[] = {
		{"Longest", "weight", COLUMN_AMOUNT},
		{"Start", nullptr, COLUMN_TEXT},
		{nullptr, "start_ns", COLUMN_NUMBER},
		{"TID", "tid", COLUMN_NUMBER, .is_minor = true},
		{nullptr, "thread", COLUMN_TEXT},
		{"Kind", "kind", COLUMN_TEXT, .is_minor = true},
		{nullptr, "lock", COLUMN_TEXT},
		{"Waiting in", "stack", COLUMN_CALLERS},
		{nullptr, "waker", COLUMN_TEXT},
		{"Waker", "waker_tid", COLUMN_NUMBER, .is_minor = true},
		{"Woken by", "waker_stack", COLUMN_CALLERS},
	};
	scoped(table) struct table table = TABLE_OF(columns, UNIT_NANOSECONDS);
	scoped(vector) wait_list waits = {};
	struct page *page = view->page;
	size_t row_count = page->is_json && !page->rows ? DEFAULT_JSON_LONGEST_COUNT :
							  page_get_row_limit(page, 0);
	size_t max_per_site = page->rows || page->is_json || groups->list.count == 1 ?
				      row_count :
				      MAX_LONGEST_PER_SITE;

	list_longest_waits(groups, max_per_site, view->keeps_idle, &waits);
	if (!waits.count)
		list_longest_waits(groups, max_per_site, true, &waits);
	for (size_t i = 0; i < MIN(waits.count, row_count); i++)
		add_longest_row(view, waits.items[i], &table);
	if (waits.count || page->is_json)
		page_add_table(page, "longest_waits", &table);
}

void waits_show(const struct wait_view *view)
{
	scoped(wait_groups) struct wait_groups groups = {.functions = view->functions};

	wait_view_build_groups(view, true, &groups);
	show_sites(view, &groups);
	show_longest(view, &groups);
}
