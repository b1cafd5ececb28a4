#include "render/latency_view.h"

enum { BAR_WIDTH = 40, DEFAULT_SLOWEST_COUNT = 5 };

static void show_percentiles(const struct latencies *latencies, const struct profile *profile,
			     struct page *page)
{
	static const unsigned per_milles[] = {0, 500, 900, 990, 999, 1000};
	static const struct column columns[] = {
		{"Calls", "count", COLUMN_NUMBER},
		{"Total", "total_ns", COLUMN_AMOUNT, true},
		{"Min", "min_ns", COLUMN_AMOUNT, true},
		{"Median", "median_ns", COLUMN_AMOUNT},
		{"p90", "p90_ns", COLUMN_AMOUNT},
		{"p99", "p99_ns", COLUMN_AMOUNT},
		{"p99.9", "p999_ns", COLUMN_AMOUNT, true},
		{"Max", "max_ns", COLUMN_AMOUNT},
		{nullptr, "unwound_count", COLUMN_NUMBER},
		{nullptr, "untimed_count", COLUMN_NUMBER},
		{nullptr, "lost_count", COLUMN_NUMBER},
		{"Function", "function", COLUMN_FUNCTION},
	};
	scoped(table) struct table table = TABLE_OF(columns, UNIT_NANOSECONDS);

	vector_for_each(function, &latencies->functions) {
		table_add_number(&table, (double)function->calls.count);
		table_add_number(&table, (double)function->total_ns);
		for (size_t i = 0; i < ARRAY_SIZE(per_milles); i++)
			table_add_number(&table, function->calls.count ?
							 (double)function_latency_get_percentile(
								 function, per_milles[i]) :
							 NAN);
		for (enum call_outcome outcome = CALL_UNWOUND; outcome < CALL_OUTCOME_COUNT;
		     outcome++)
			table_add_number(&table, (double)function->outcome_counts[outcome]);
		table_add_text(&table, profile_get_string(profile, function->name));
	}
	page_add_table(page, "latency", &table);
}

static void show_outcomes(const struct function_latency *function, const char *name,
			  struct page *page)
{
	static const char *const descriptions[CALL_OUTCOME_COUNT] = {
		[CALL_UNWOUND] = "ended by an exception or longjmp, and timed up to it",
		[CALL_UNTIMED] = "not included: the end was not observed, as after a panic, or the "
				 "first tail calls for an indirect caller",
		[CALL_LOST] = "lost, and not included: calls came faster than they could be stored",
	};

	for (enum call_outcome outcome = CALL_UNWOUND; outcome < CALL_OUTCOME_COUNT; outcome++) {
		uint64_t count = function->outcome_counts[outcome];

		if (count)
			page_add_paragraph(page,
					   outcome == CALL_UNWOUND ? STYLE_PLAIN : STYLE_YELLOW,
					   "%s call%s of %s %s", units_format_count(count).text,
					   get_plural_suffix(count), name, descriptions[outcome]);
	}
}

/* Bucket bounds are 0, 1, 2, 5, 10, 20, 50 and so on. */
static uint64_t get_next_bound(uint64_t bound_ns)
{
	uint64_t leading_digit = bound_ns;

	while (leading_digit >= 10)
		leading_digit /= 10;
	if (bound_ns > UINT64_MAX / 5)
		return UINT64_MAX;
	return leading_digit == 2 ? bound_ns / 2 * 5 : MAX(2 * bound_ns, 1);
}

static void add_buckets(const struct function_latency *function, const char *name,
			struct table *table)
{
	const struct call_time *calls = function->calls.items;
	size_t count = function->calls.count;
	size_t index = 0;

	for (uint64_t from_ns = 0; index < count; from_ns = get_next_bound(from_ns)) {
		size_t first_index = index;
		double total_ns = 0;
		char bar[BAR_WIDTH + 1] = {};

		for (; index < count && calls[index].duration_ns < get_next_bound(from_ns); index++)
			total_ns += (double)calls[index].duration_ns;
		if (!index)
			continue;
		memset(bar, '#', howmany((index - first_index) * BAR_WIDTH, count));
		table_add_number(table, (double)from_ns);
		table_add_number(table, (double)get_next_bound(from_ns));
		table_add_number(table, (double)(index - first_index));
		table_add_number(table, compute_share(total_ns, (double)function->total_ns));
		table_add_text(table, bar);
		table_add_text(table, name);
	}
}

static void show_histograms(const struct latencies *latencies, const struct profile *profile,
			    struct page *page)
{
	struct column columns[] = {
		{"From", "from_ns", COLUMN_AMOUNT},	  {"Below", "to_ns", COLUMN_AMOUNT},
		{"Calls", "count", COLUMN_NUMBER},	  {"Time", "time_share", COLUMN_SHARE},
		{"Share of calls", nullptr, COLUMN_TEXT}, {"Function", "function", COLUMN_FUNCTION},
	};
	scoped(table) struct table table = TABLE_OF(columns, UNIT_NANOSECONDS);

	if (latencies->functions.count == 1)
		columns[ARRAY_SIZE(columns) - 1].title = nullptr;
	vector_for_each(function, &latencies->functions)
		add_buckets(function, profile_get_string(profile, function->name), &table);
	page_add_table(page, "histogram", &table);
}

static void show_slowest_calls(const struct latencies *latencies, const struct profile *profile,
			       struct page *page)
{
	static const struct column columns[] = {
		{"Slowest", "duration_ns", COLUMN_AMOUNT},
		{"Began at", "offset_ns", COLUMN_AMOUNT},
		{"Tid", "tid", COLUMN_NUMBER},
		{"Thread", "thread", COLUMN_TEXT},
		{"Function", "function", COLUMN_FUNCTION},
	};
	scoped(table) struct table table = TABLE_OF(columns, UNIT_NANOSECONDS);

	vector_for_each(function, &latencies->functions) {
		size_t count = function->calls.count;

		for (size_t i = 0; i < MIN(count, page->rows ?: DEFAULT_SLOWEST_COUNT); i++) {
			const struct call_time *call = &function->calls.items[count - 1 - i];
			const struct thread *thread = profile_get_thread(profile, call->thread);

			table_add_number(&table, (double)call->duration_ns);
			table_add_number(&table, (double)call->offset_ns);
			table_add_number(&table, thread->tid);
			table_add_text(&table, profile_get_string(profile, thread->name));
			table_add_text(&table, profile_get_string(profile, function->name));
		}
	}
	page_add_table(page, "slowest_calls", &table);
}

struct error *latency_view_show(const struct latencies *latencies, const struct profile *profile,
				struct page *page)
{
	if (!latencies->functions.count)
		return error_create(
			EINVAL, "there are no timed calls to show; `record --latency FUNC` times "
				"the calls of FUNC that are not inlined");
	show_percentiles(latencies, profile, page);
	vector_for_each(function, &latencies->functions)
		show_outcomes(function, profile_get_string(profile, function->name), page);
	show_histograms(latencies, profile, page);
	show_slowest_calls(latencies, profile, page);
	if (!page->is_json)
		screen_add_blank_line(&page->screen);
	page_add_paragraph(page, STYLE_FAINT,
			   "Each time includes the probes' own cost, typically 2 to 7 us. "
			   "`report --slower-than TIME` shows what the slow calls did.");
	return nullptr;
}
