#include "render/group_table.h"

#include "analysis/names.h"
#include "analysis/sums.h"

static const struct {
	const char *name;
	const char *plural_name;
	const char *title;
	enum column_kind kind;
} groupings[] = {
	[BY_PROCESS] = {"process", "processes", "Command", COLUMN_COMMAND},
	[BY_PROGRAM] = {"program", "programs", "Program", COLUMN_TEXT},
	[BY_THREAD] = {"thread", "threads", "Thread", COLUMN_TEXT},
	[BY_CGROUP] = {"cgroup", "cgroups", "Cgroup", COLUMN_PATH},
	[BY_PHASE] = {"phase", "phases", "Phase", COLUMN_TEXT},
	[BY_ACTIVITY] = {"activity", "activities", "Activity", COLUMN_TEXT},
};

const char *grouping_get_name(enum grouping grouping)
{
	return groupings[grouping].name;
}

typedef VECTOR(struct column) column_list;

static bool has_wait_columns(const struct groups *groups)
{
	const struct recording *recording = groups->sample_aggregator->recording;

	return recording_has_cpu_time(recording) && measure_has_waits(recording, groups->measure);
}

static bool has_significant_wait(const struct groups *groups, size_t rows, enum wait_kind wait)
{
	for (size_t i = 0; i < rows; i++)
		if (groups->list.items[i].by_wait[wait] > 0.005 * groups->list.items[i].all)
			return true;
	return wait == WAIT_NONE;
}

static bool has_duplicate_names(const struct groups *groups, size_t rows)
{
	scoped(intern_table) struct intern_table names = {0};

	for (size_t i = 0; i < rows; i++)
		intern_add(&names, groups->list.items[i].name, strlen(groups->list.items[i].name));
	return intern_get_count(&names) < rows;
}

static void choose_columns(const struct groups *groups, size_t rows, column_list *columns)
{
	static const char *const wait_titles[WAIT_KIND_COUNT] = {
		[WAIT_NONE] = "On CPU",	   [WAIT_RUNNABLE] = "Ready", [WAIT_LOCK] = "Lock",
		[WAIT_DISK] = "Disk",	   [WAIT_NETWORK] = "Net",    [WAIT_SLEEP] = "Sleep",
		[WAIT_OTHER] = "Other",	   [WAIT_PIPE] = "Pipe",      [WAIT_CHILD] = "Child",
		[WAIT_CONDITION] = "Cond",
	};
	bool is_by_thread = groups->grouping == BY_THREAD;
	bool shows_top_wait = is_by_thread && has_wait_columns(groups);
	const char *pid_title = is_by_thread || groups->grouping == BY_PROCESS ? "PID" : nullptr;

	vector_push(columns,
		    (struct column){shows_top_wait ? nullptr : "Share", "share", COLUMN_SHARE});
	vector_push(columns, (struct column){"", "weight", COLUMN_AMOUNT,
					     .is_minor = shows_top_wait &&
							 measure_is_wall(groups->measure)});
	for (enum wait_kind wait = 0; has_wait_columns(groups) && wait < WAIT_KIND_COUNT; wait++)
		vector_push(columns,
			    (struct column){has_significant_wait(groups, rows, wait) ?
						    wait_titles[wait] :
						    nullptr,
					    wait_kind_get_name(wait), COLUMN_ROUNDED_SHARE});
	vector_push(columns, (struct column){pid_title, pid_title ? "pid" : nullptr, COLUMN_NUMBER,
					     .is_minor = shows_top_wait});
	if (is_by_thread)
		vector_push(columns,
			    (struct column){"TID", "tid", COLUMN_NUMBER,
					    .is_minor = shows_top_wait &&
							!has_duplicate_names(groups, rows)});
	vector_push(columns, (struct column){groupings[groups->grouping].title,
					     grouping_get_name(groups->grouping),
					     groupings[groups->grouping].kind});
	if (shows_top_wait) {
		vector_push(columns, (struct column){"Top wait", nullptr, COLUMN_FUNCTION});
		vector_push(columns, (struct column){nullptr, "top_wait", COLUMN_FUNCTION});
		vector_push(columns, (struct column){nullptr, "top_wait_caller", COLUMN_FUNCTION});
		vector_push(columns, (struct column){nullptr, "top_wait_weight", COLUMN_AMOUNT});
	} else if (is_by_thread) {
		vector_push(columns, (struct column){"Command", "process", COLUMN_COMMAND});
	}
}

static void add_command(struct table *table, const struct profile *profile,
			const struct process *process)
{
	string_id command = process->command_line ?: process->name;

	if (command)
		table_add_list(table, profile_get_string(profile, command),
			       profile_get_string_size(profile, command));
	else
		table_add_text(table, "[unknown]");
}

static void append_site(struct buffer *out, const struct functions *functions, struct site site,
			const char *separator, size_t size)
{
	const char *function = functions_get(functions, site.function).name;
	const char *caller = functions_get(functions, site.caller).name;

	name_append(out, caller, strlen(caller), NAME_BARE);
	buffer_append(out, separator, *caller ? size : 0);
	name_append(out, function, strlen(function), NAME_BARE);
}

static void add_top_wait(struct table *table, const struct functions *functions,
			 const struct group *group)
{
	scoped(buffer) struct buffer site = {0};

	append_site(&site, functions, group->top_wait, "\0", 1);
	table_add_list(table, buffer_get_string(&site), site.size);
	table_add_text(table, functions_get(functions, group->top_wait.function).name);
	table_add_text(table, functions_get(functions, group->top_wait.caller).name);
	table_add_number(table, group->top_wait_weight);
}

static void add_row(struct table *table, const struct groups *groups, const struct group *group)
{
	const struct profile *profile = groups->sample_aggregator->profile;
	const struct thread *thread = profile_get_thread(profile, group->example.thread);
	const struct process *process = profile_get_process(profile, thread->process);

	table_add_number(table, compute_share(group->weight, groups->total))->style = STYLE_BOLD;
	table_add_number(table, group->weight);
	for (enum wait_kind wait = 0; has_wait_columns(groups) && wait < WAIT_KIND_COUNT; wait++)
		table_add_number(table, compute_share(group->by_wait[wait], group->all))->style =
			group->by_wait[wait] > group->all / 2 ? STYLE_BOLD : STYLE_PLAIN;
	table_add_number(table, group->example.thread ? (double)process->pid : NAN);
	if (groups->grouping == BY_PROCESS) {
		add_command(table, profile, process);
	} else if (groups->grouping == BY_THREAD) {
		table_add_number(table, group->example.thread ? (double)thread->tid : NAN);
		table_add_text(table, group->name);
		if (has_wait_columns(groups))
			add_top_wait(table, groups->functions, group);
		else
			add_command(table, profile, process);
	} else {
		table_add_text(table, group->name);
	}
}

void groups_show(const struct groups *groups, size_t rows, struct page *page)
{
	scoped(vector) column_list columns = {0};
	double omitted_weight = 0;

	rows = MIN(rows, groups->list.count);
	choose_columns(groups, rows, &columns);

	scoped(table) struct table table = {
		columns.items, columns.count,
		measure_get_unit(groups->sample_aggregator->recording, groups->measure)};

	for (size_t i = 0; i < groups->list.count; i++) {
		if (i < rows)
			add_row(&table, groups, &groups->list.items[i]);
		else
			omitted_weight += groups->list.items[i].weight;
	}
	page_add_table(page, groupings[groups->grouping].plural_name, &table);
	page_add_omitted_rows(page, groups->list.count - rows,
			      compute_share(omitted_weight, groups->total));
}

/* Prints the number of threads in `idle` and their most common wait site. */
static void describe_idle_threads(const struct groups *idle, struct page *page)
{
	scoped(sums) struct sums threads_at_site = {0};
	scoped(buffer) struct buffer location = {0};
	struct site most_common_site = {0};
	size_t max_count = 0;

	vector_for_each(group, &idle->list) {
		size_t count = sums_add(&threads_at_site, &group->top_wait, sizeof(struct site), 1);

		if (count > max_count) {
			max_count = count;
			most_common_site = group->top_wait;
		}
	}
	if (max_count < idle->list.count)
		buffer_printf(&location, "%zu ", max_count);
	buffer_append_string(&location, "in ");
	append_site(&location, idle->functions, most_common_site, " -> ", strlen(" -> "));
	page_add_paragraph(page, STYLE_PLAIN, "Set aside: %s idle thread%s, %s (--idle keeps %s)",
			   units_format_count(idle->list.count).text,
			   get_plural_suffix(idle->list.count), buffer_get_string(&location),
			   idle->list.count == 1 ? "it" : "them");
}

bool groups_exclude_idle(struct groups *threads, struct page *page)
{
	scoped(groups) struct groups idle = {threads->sample_aggregator, threads->measure,
					     BY_THREAD, threads->functions,
					     .total = threads->total};
	size_t kept_count = 0;

	vector_for_each(group, &threads->list)
		if (group->is_idle)
			vector_push(&idle.list, *group);
	if (!idle.list.count || idle.list.count == threads->list.count)
		return false;
	vector_for_each(group, &threads->list) {
		if (group->is_idle)
			threads->total -= group->weight;
		else
			threads->list.items[kept_count++] = *group;
	}
	threads->list.count = kept_count;
	if (page->is_json) {
		buffer_printf(page_begin_member(page, "idle_threads"), "%zu", idle.list.count);
		buffer_printf(page_begin_member(page, "idle_weight"), "%.0f",
			      idle.total - threads->total);
	}
	describe_idle_threads(&idle, page);
	return true;
}
