#include "render/report.h"

#include "render/group_table.h"
#include "render/latency_view.h"
#include "render/lines.h"
#include "render/ranking_table.h"
#include "render/tree.h"
#include "render/wait_view.h"

static void show_ranking(struct functions *functions, const struct weights *weights, enum unit unit,
			 struct page *page)
{
	scoped(ranking) struct ranking ranking = {.functions = functions};
	scoped(table) struct table table = {0};
	size_t rows = page_get_row_limit(page, 0);

	ranking_add(&ranking, weights);

	/* Functions without self weight appear only with -n or --json. */
	size_t self_count = ranking_count_self(&ranking);
	double omitted_weight = ranking_tabulate(
		&ranking, page->rows || page->is_json ? rows : MIN(rows, self_count), unit, &table);

	page_add_table(page, functions->granularity == GRANULARITY_MODULE ? "modules" : "functions",
		       &table);
	page_add_omitted_rows(page, self_count - MIN(rows, self_count),
			      compute_share(omitted_weight, ranking.total));
}

/*
 * Fills `weights` from the rows of non-idle threads. For a recording with waits, also prints the
 * thread table.
 */
static void collect_weights(const struct summary *summary, const struct report_options *options,
			    struct functions *functions, struct weights *weights, struct page *page)
{
	scoped(groups) struct groups threads = {summary->sample_aggregator, summary->measure,
						BY_THREAD, functions};
	bool skips_idle = false;

	if (measure_has_waits(summary->sample_aggregator->recording, summary->measure) &&
	    (options->view == VIEW_FUNCTIONS || options->view == VIEW_TREE)) {
		groups_build(&threads);
		skips_idle = !options->keeps_idle && groups_exclude_idle(&threads, page);
		if (options->view == VIEW_FUNCTIONS)
			groups_show(&threads, page_get_row_limit(page, page->screen.height / 2),
				    page);
	}
	vector_for_each(row, &summary->sample_aggregator->rows)
		if (measure_has_type(summary->measure, row->key.type) &&
		    !(skips_idle && threads.thread_is_idle.items[row->key.thread]))
			weights_add(weights, row->key.stack, row->key.wait, row->weight);
}

static struct error *show_wait_view(const struct summary *summary,
				    const struct report_options *options,
				    struct functions *functions, struct page *page)
{
	const struct recording *recording = summary->sample_aggregator->recording;
	const char *option = options->view == VIEW_WAITS ? "--waits" : "--wakers";
	struct wait_view view = {
		.functions = functions,
		.selected = options->selected_waits,
		.unfiltered = options->unfiltered_log,
		.start_realtime_ns = summary->recording_start_ns,
		.keeps_idle = options->keeps_idle,
		.page = page,
	};
	bool has_details = !view.selected->entries.count;

	if (!recording_get_off_cpu_measure(recording).types)
		return error_create(EINVAL,
				    "%s needs waits, and the trace has none; record it with --wall",
				    option);
	summary_show(summary, page);
	vector_for_each(entry, &view.selected->entries)
		has_details |= entry->is_exact || entry->is_open || entry->waker;
	if (!has_details)
		page_add_paragraph(
			page, STYLE_YELLOW,
			"No wait has its own length or a waker; unspool 0.2.0 recorded neither");
	if (options->view == VIEW_WAITS)
		waits_show(&view);
	else
		wakers_show(&view);
	return nullptr;
}

struct error *report_show(const struct summary *summary, const struct report_options *options,
			  struct page *page)
{
	scoped(functions) struct functions functions = {
		summary->sample_aggregator->profile,
		options->view == VIEW_MODULES ? GRANULARITY_MODULE : GRANULARITY_FUNCTION};
	scoped(weights) struct weights weights = {0};
	scoped(matches) struct matches matches = {0};
	enum unit unit = measure_get_unit(summary->sample_aggregator->recording, summary->measure);

	if (options->function)
		TRY(functions_find_matches(&functions, options->function, &matches));
	if (options->view == VIEW_WAITS || options->view == VIEW_WAKERS)
		return show_wait_view(summary, options, &functions, page);
	summary_show(summary, page);
	if (options->view == VIEW_LATENCY)
		return latency_view_show(options->latencies, functions.profile, page);
	if (options->view == VIEW_GROUPS) {
		scoped(groups) struct groups groups = {summary->sample_aggregator, summary->measure,
						       options->grouping, &functions};

		groups_build(&groups);
		groups_show(&groups, page_get_row_limit(page, 0), page);
		return nullptr;
	}
	collect_weights(summary, options, &functions, &weights, page);
	if (options->view == VIEW_LINES)
		return lines_show(&functions, &weights, &matches, unit, page);
	if (options->view == VIEW_CALLERS)
		tree_show_callers(&functions, &weights, &matches, unit, page);
	else if (options->view == VIEW_TREE)
		tree_show(&functions, &weights, unit, page);
	else
		show_ranking(&functions, &weights, unit, page);
	return nullptr;
}
