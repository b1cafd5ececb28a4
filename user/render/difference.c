#include "render/difference.h"

#include "analysis/names.h"
#include "render/ranking_table.h"

constexpr size_t MAX_FINDING_LINES = 5;
constexpr double MAX_SUGGESTED_FREQUENCY = 20000;

static enum style get_change_style(struct change change)
{
	if (change.is_noise)
		return STYLE_FAINT;
	return change.after > change.before ? STYLE_RED : STYLE_GREEN;
}

static void add_change(struct table *table, struct change change)
{
	table_add_number(table, change.before);
	table_add_number(table, change.after);
	table_add_number(table, change.after - change.before)->style = get_change_style(change);
	table_add_number(table, change_get_relative(change))->style = get_change_style(change);
	table_add_number(table, change.is_noise);
}

void difference_append_change(const struct difference *difference, struct change change,
			      struct buffer *out)
{
	buffer_printf(
		out, "%c%s", change.after < change.before ? '-' : '+',
		format_weight(change_get_magnitude(change), difference_get_unit(difference)).text);
	if (change.before > 0)
		buffer_printf(out, " (%+.1f%%)", 100 * change_get_relative(change));
}

/* Noise falls with the square root of the number of samples or runs. */
static void describe_remedy(const struct difference *difference, struct change change, double noise,
			    struct buffer *out)
{
	const size_t *run_counts = difference->comparison->run_counts;
	uint64_t frequency = difference->after->sample_aggregator->recording->frequency;
	double factor = pow(noise / change_get_magnitude(change), 2);
	bool is_cpu_time = frequency && difference_get_unit(difference) == UNIT_NANOSECONDS;

	if (change_is_limited_by_runs(change))
		buffer_printf(out, "about %.0f runs of each side would resolve it",
			      ceil(factor * (double)MIN(run_counts[0], run_counts[1])));
	else if (is_cpu_time && factor * (double)frequency <= MAX_SUGGESTED_FREQUENCY)
		buffer_printf(out, "-F %.0f, or %.1f times the work, would resolve it",
			      ceil(factor * (double)frequency), factor);
	else
		buffer_printf(out, "resolving it takes %.0f times the samples", ceil(factor));
}

void difference_describe_gate_result(const struct difference *difference, struct buffer *out)
{
	size_t count = difference->gate->regression_count;

	if (count)
		buffer_printf(out, "Failed: %zu regression%s above %s", count,
			      get_plural_suffix(count), difference->threshold);
	else
		buffer_printf(out, "Passed: nothing grew by more than %s and more than noise",
			      difference->threshold);
}

static void show_overall_change(const struct difference *difference, struct page *page)
{
	const struct comparison *comparison = difference->comparison;
	struct change change = comparison->overall;
	scoped(buffer) struct buffer text = {};

	if (page->is_json) {
		buffer_printf(page_begin_member(page, "runs_before"), "%zu",
			      comparison->run_counts[0]);
		buffer_printf(page_begin_member(page, "runs_after"), "%zu",
			      comparison->run_counts[1]);
		buffer_printf(page_begin_member(page, "change"), "%.0f",
			      change.after - change.before);
		buffer_printf(page_begin_member(page, "noise"), "%.0f",
			      change_get_noise(change, NOISE_DEVIATIONS));
		buffer_append_string(page_begin_member(page, "is_noise"),
				     change.is_noise ? "true" : "false");
		return;
	}
	difference_append_change(difference, change, &text);
	if (change.degrees_of_freedom)
		buffer_printf(&text, " between the means of %zu and %zu runs",
			      comparison->run_counts[0], comparison->run_counts[1]);
	if (change.is_noise)
		buffer_append_string(&text, change.run_variance > 0 ? ", within noise" :
								      ", within sampling noise");
	if (change.is_noise && change_get_magnitude(change) > 0) {
		buffer_append_string(&text, "; ");
		describe_remedy(difference, change, change_get_noise(change, NOISE_DEVIATIONS),
				&text);
	}
	page_add_paragraph(page, change.is_noise ? STYLE_BOLD : get_change_style(change),
			   "change  %s", buffer_get_string(&text));
}

static void show_finding(const struct difference *difference, const struct finding *finding,
			 struct page *page)
{
	struct function function =
		functions_get(&difference->comparison->functions, finding->function);
	scoped(buffer) struct buffer text = {};

	name_append(&text, function.name, strlen(function.name), NAME_BARE);
	buffer_append_string(&text, !finding->function ? "The whole recording: " :
				    finding->is_self   ? ", self: " :
							 ", total: ");
	difference_append_change(difference, finding->change, &text);
	if (!finding->is_regression) {
		buffer_append_string(&text, " may be noise; ");
		describe_remedy(difference, finding->change, finding->noise, &text);
	}
	page_add_paragraph(page, finding->is_regression ? STYLE_RED : STYLE_FAINT, "- %s",
			   buffer_get_string(&text));
}

static void add_findings_json(const struct difference *difference, struct page *page)
{
	static const struct column columns[] = {
		{nullptr, "function", COLUMN_TEXT}, {nullptr, "cost", COLUMN_TEXT},
		{nullptr, "before", COLUMN_AMOUNT}, {nullptr, "after", COLUMN_AMOUNT},
		{nullptr, "noise", COLUMN_AMOUNT},  {nullptr, "is_regression", COLUMN_FLAG},
	};
	scoped(table) struct table table = TABLE_OF(columns, difference_get_unit(difference));

	vector_for_each(finding, &difference->gate->findings) {
		table_add_text(
			&table,
			functions_get(&difference->comparison->functions, finding->function).name);
		table_add_text(&table, finding->is_self ? "self" : "total");
		table_add_number(&table, finding->change.before);
		table_add_number(&table, finding->change.after);
		table_add_number(&table, finding->noise);
		table_add_number(&table, finding->is_regression);
	}
	page_add_table(page, "above_threshold", &table);
}

static void show_gate(const struct difference *difference, struct page *page)
{
	const struct gate *gate = difference->gate;
	scoped(buffer) struct buffer result = {};

	if (page->is_json) {
		add_findings_json(difference, page);
		return;
	}
	difference_describe_gate_result(difference, &result);
	screen_add_blank_line(&page->screen);
	page_add_paragraph(page, gate->regression_count ? STYLE_RED : STYLE_GREEN, "%s",
			   buffer_get_string(&result));
	for (size_t i = 0; i < MIN(gate->findings.count, MAX_FINDING_LINES); i++)
		show_finding(difference, &gate->findings.items[i], page);
}

static void show_rows(const struct functions *functions, const struct function_change *rows,
		      size_t count, enum unit unit, struct page *page)
{
	static const struct column columns[] = {
		{"Self was", "self_before", COLUMN_AMOUNT},
		{"now", "self_after", COLUMN_AMOUNT},
		{"Self +/-", "self_change", COLUMN_CHANGE},
		{"%", "self_relative_change", COLUMN_RELATIVE_CHANGE},
		{nullptr, "self_is_noise", COLUMN_FLAG},
		{"Total was", "total_before", COLUMN_AMOUNT, .is_minor = true},
		{"now", "total_after", COLUMN_AMOUNT, .is_minor = true},
		{"Total +/-", "total_change", COLUMN_CHANGE},
		{"%", "total_relative_change", COLUMN_RELATIVE_CHANGE, .is_minor = true},
		{nullptr, "total_is_noise", COLUMN_FLAG},
		FUNCTION_COLUMNS,
	};
	scoped(table) struct table table = TABLE_OF(columns, unit);
	size_t shown_count = MIN(count, page_get_row_limit(page, 0));
	size_t hidden_changes = 0;

	for (size_t i = 0; i < shown_count; i++) {
		struct function function = functions_get(functions, rows[i].function);

		add_change(&table, rows[i].self);
		add_change(&table, rows[i].total);
		ranking_add_function_cells(&table, function, STYLE_PLAIN);
	}
	for (size_t i = shown_count; i < count; i++)
		hidden_changes += !rows[i].self.is_noise || !rows[i].total.is_noise;
	page_add_table(page, "functions", &table);
	if (hidden_changes)
		page_add_paragraph(page, STYLE_FAINT,
				   "~ is within noise; %s more changed, which -n 0 shows",
				   units_format_count(hidden_changes).text);
	else if (count)
		page_add_paragraph(page, STYLE_FAINT, "~ is within noise%s",
				   shown_count < count ? ", as is all the rest" : "");
}

void difference_show(const struct difference *difference, struct page *page)
{
	const struct comparison *comparison = difference->comparison;

	summary_show_line(difference->before, "before", page);
	summary_show_line(difference->after, "after", page);
	show_overall_change(difference, page);
	if (difference->gate)
		show_gate(difference, page);
	show_rows(&comparison->functions, comparison->rows, comparison->row_count,
		  difference_get_unit(difference), page);
}
