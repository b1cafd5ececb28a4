#include "render/summary.h"

#include <inttypes.h>

#include "analysis/groups.h"
#include "encoding/json.h"
#include "render/heap_summary.h"

enum { MAX_PROGRAMS = 3 };

struct totals {
	double weight; /* in summary.measure */
	uint64_t samples;
	uint64_t waits; /* included in `samples`, as are `lost` and `truncated` */
	uint64_t lost;
	uint64_t truncated;
};

/* Samples are counted over the measure's scope. */
static struct totals compute_totals(const struct summary *summary)
{
	const struct sample_aggregator *sample_aggregator = summary->sample_aggregator;
	struct measure scope = measure_get_scope(sample_aggregator->recording, summary->measure);
	struct totals totals = {0};

	for (unsigned type = 0; type < sample_aggregator->recording->types.count; type++) {
		totals.lost += measure_has_type(scope, type) ? sample_aggregator->lost[type] : 0;
		totals.truncated +=
			measure_has_type(scope, type) ? sample_aggregator->truncated[type] : 0;
	}
	vector_for_each(row, &sample_aggregator->rows) {
		if (!measure_has_type(scope, row->key.type))
			continue;
		if (measure_has_type(summary->measure, row->key.type))
			totals.weight += (double)row->weight;
		totals.samples += row->count;
		totals.waits += row->key.wait == WAIT_NONE ? 0 : row->count;
	}
	return totals;
}

static double get_mean_reading(const struct sample_aggregator *sample_aggregator,
			       enum system_measure measure)
{
	return sample_aggregator->system[measure].sum /
	       (double)sample_aggregator->system[measure].count;
}

static void add_json_context(const struct sample_aggregator *sample_aggregator, struct page *page)
{
	static const char *const keys[SYSTEM_MEASURE_COUNT] = {
		[SYSTEM_LOAD_AVERAGE] = "load_average",
		[SYSTEM_CPU_UTILIZATION] = "cpu_utilization",
		[SYSTEM_ON_MAINS] = "on_mains",
		[SYSTEM_BOOTING] = "booting",
		[SYSTEM_DISPLAY_ON] = "display_on",
		[SYSTEM_CAMERA_ACTIVE] = "camera_active",
	};
	const struct recording *recording = sample_aggregator->recording;
	struct buffer *text = &page->screen.text;

	json_append_text(page_begin_member(page, "host"), recording->host_name);
	json_append_text(page_begin_member(page, "kernel"), recording->kernel_release);
	json_append_unsigned(page_begin_member(page, "cpus"), recording->cpu_count);
	buffer_append_char(page_begin_member(page, "labels"), '{');
	for (size_t i = 0; i < recording->label_count; i++) {
		buffer_append_string(text, i ? ", " : "");
		json_append_text(text, recording->labels[i].key);
		buffer_append_string(text, ": ");
		json_append_text(text, recording->labels[i].value);
	}
	buffer_append_char(text, '}');
	buffer_append_char(page_begin_member(page, "system"), '{');
	for (enum system_measure measure = 0; measure < SYSTEM_MEASURE_COUNT; measure++)
		if (isfinite(get_mean_reading(sample_aggregator, measure)))
			buffer_printf(page_begin_member(page, keys[measure]), "%g",
				      get_mean_reading(sample_aggregator, measure));
	buffer_append_char(text, '}');
}

static void add_json_measures(const struct recording *recording, struct page *page)
{
	struct measure measures[MAX_MEASURES];
	size_t count = recording_list_measures(recording, measures);
	struct buffer *text = page_begin_member(page, "measures");

	for (size_t i = 0; i < count; i++) {
		buffer_append_string(text, i ? ", " : "[");
		json_append_text(text, measure_get_name(recording, measures[i]));
	}
	buffer_append_char(text, ']');
}

static void add_json(const struct summary *summary, struct page *page)
{
	const struct sample_aggregator *sample_aggregator = summary->sample_aggregator;
	const struct period *period = &summary->coverage.period;
	struct totals totals = compute_totals(summary);

	json_append_text(page_begin_member(page, "event"),
			 sample_aggregator->recording->event_name);
	json_append_text(page_begin_member(page, "measure"),
			 measure_get_name(sample_aggregator->recording, summary->measure));
	json_append_text(page_begin_member(page, "unit"),
			 measure_get_unit_name(sample_aggregator->recording, summary->measure));
	add_json_measures(sample_aggregator->recording, page);
	buffer_printf(page_begin_member(page, "total"), "%.0f", totals.weight);
	json_append_unsigned(page_begin_member(page, "samples"), totals.samples);
	json_append_unsigned(page_begin_member(page, "lost"), totals.lost);
	json_append_unsigned(page_begin_member(page, "lost_unplaced"),
			     summary->unattributed_losses);
	json_append_unsigned(page_begin_member(page, "truncated"), totals.truncated);
	json_append_text(page_begin_member(page, "from"), time_format_utc(period->from_ns).text);
	json_append_text(page_begin_member(page, "to"), time_format_utc(period->to_ns).text);
	json_append_unsigned(page_begin_member(page, "period_ns"), period->to_ns - period->from_ns);
	json_append_unsigned(page_begin_member(page, "seen_ns"), summary->coverage.seen_ns);
	add_json_context(sample_aggregator, page);
	heap_summary_show(summary, page);
}

static void describe_amount(const struct summary *summary, struct totals totals, struct buffer *out)
{
	const struct recording *recording = summary->sample_aggregator->recording;
	enum unit unit = measure_get_unit(recording, summary->measure);

	buffer_printf(out, "%s ", format_weight(totals.weight, unit).text);
	append_measure_subject(out, recording, summary->measure);
	if (summary->coverage.seen_ns)
		buffer_printf(out, " in %s", units_format_duration(summary->coverage.seen_ns).text);
}

static void describe_programs(const struct summary *summary, struct buffer *out)
{
	scoped(groups) struct groups programs = {summary->sample_aggregator, summary->measure,
						 BY_PROGRAM};

	groups_build(&programs);
	for (size_t i = 0; i < MIN(programs.list.count, MAX_PROGRAMS); i++) {
		const struct group *program = &programs.list.items[i];

		buffer_printf(out, "%s%s", i ? ", " : ": ", program->name);
		if (programs.list.count > 1)
			buffer_printf(
				out, " %s",
				format_share(compute_share(program->weight, programs.total)).text);
	}
	if (programs.list.count > MAX_PROGRAMS)
		buffer_printf(out, ", %zu more", programs.list.count - MAX_PROGRAMS);
}

static void describe_sample_share(uint64_t count, struct totals totals, const char *label,
				  struct buffer *out)
{
	buffer_printf(out, ", %s %s",
		      count ? format_share(compute_share(count, totals.samples)).text : "none",
		      label);
}

static void describe_quality(const struct summary *summary, struct totals totals, bool is_verbose,
			     struct buffer *out)
{
	const struct recording *recording = summary->sample_aggregator->recording;
	uint64_t on_cpu = totals.samples - totals.waits;

	buffer_printf(out, "%s sample%s", units_format_count(on_cpu).text,
		      get_plural_suffix(on_cpu));
	if (is_verbose && recording->frequency && recording_has_cpu_time(recording) &&
	    measure_has_type(measure_get_scope(recording, summary->measure), SAMPLE_TYPE_EVENT))
		buffer_printf(out, " at %" PRIu64 " Hz", recording->frequency);
	if (totals.waits)
		buffer_printf(out, " and %s wait%s", units_format_count(totals.waits).text,
			      get_plural_suffix(totals.waits));
	if (totals.lost || is_verbose)
		describe_sample_share(totals.lost, totals, "lost", out);
	if (totals.truncated || is_verbose)
		describe_sample_share(totals.truncated, totals, "truncated", out);
}

static void describe_context(const struct summary *summary, struct buffer *out)
{
	static const char *const states[SYSTEM_MEASURE_COUNT][2] = {
		[SYSTEM_ON_MAINS] = {"on battery", "on mains"},
		[SYSTEM_BOOTING] = {nullptr, "booting"},
		[SYSTEM_DISPLAY_ON] = {"display off", "display on"},
		[SYSTEM_CAMERA_ACTIVE] = {nullptr, "camera active"},
	};
	const struct sample_aggregator *sample_aggregator = summary->sample_aggregator;
	const struct recording *recording = sample_aggregator->recording;

	buffer_append_string(out, recording->start_realtime_ns ?
					  time_format_local(summary->coverage.period.from_ns).text :
					  "Time unknown");
	if (*recording->host_name)
		buffer_printf(out, " on %s", recording->host_name);
	if (recording->cpu_count)
		buffer_printf(out, ", %u CPU%s", recording->cpu_count,
			      get_plural_suffix(recording->cpu_count));
	if (sample_aggregator->system[SYSTEM_CPU_UTILIZATION].count)
		buffer_printf(out, ", %.0f%% busy",
			      get_mean_reading(sample_aggregator, SYSTEM_CPU_UTILIZATION));
	if (sample_aggregator->system[SYSTEM_LOAD_AVERAGE].count)
		buffer_printf(out, ", load %.2f",
			      get_mean_reading(sample_aggregator, SYSTEM_LOAD_AVERAGE));
	for (enum system_measure measure = SYSTEM_ON_MAINS; measure < SYSTEM_MEASURE_COUNT;
	     measure++) {
		double mean = get_mean_reading(sample_aggregator, measure);
		const char *state = states[measure][mean > 0];

		if (sample_aggregator->system[measure].count && state)
			buffer_printf(out, ", %s%s", mean > 0 && mean < 1 ? "partly " : "", state);
	}
	for (size_t i = 0; i < recording->label_count; i++)
		buffer_printf(out, "%s%s=%s", i ? " " : "; ", recording->labels[i].key,
			      recording->labels[i].value);
}

static void show_line(struct page *page, enum style style, struct buffer *line)
{
	screen_add_paragraph(&page->screen, style, "%s", buffer_get_string(line));
	line->size = 0;
}

bool coverage_describe_gaps(const struct coverage *coverage, struct buffer *out)
{
	uint64_t length = coverage->period.to_ns - coverage->period.from_ns;

	if ((double)coverage->seen_ns >= 0.995 * (double)length)
		return false;
	buffer_printf(out, "saw only %s (%s) of the %s from %s",
		      units_format_duration(coverage->seen_ns).text,
		      format_share(compute_share(coverage->seen_ns, length)).text,
		      units_format_duration(length).text,
		      time_format_local(coverage->period.from_ns).text);
	return true;
}

/* Lists the measures outside the scope of the one that is shown. */
static void show_other_measures(const struct summary *summary, struct page *page)
{
	const struct recording *recording = summary->sample_aggregator->recording;
	struct measure scope = measure_get_scope(recording, summary->measure);
	struct measure measures[MAX_MEASURES];
	size_t count = recording_list_measures(recording, measures);
	scoped(buffer) struct buffer line = {};

	for (size_t i = 0; i < count; i++)
		if (!measures_overlap(measures[i], scope))
			buffer_printf(&line, "%s%s",
				      line.size ? ", " : "Also recorded (--measure): ",
				      measure_get_name(recording, measures[i]));
	if (line.size)
		show_line(page, STYLE_FAINT, &line);
}

static void show_coverage_warnings(const struct summary *summary, struct page *page)
{
	scoped(buffer) struct buffer gaps = {0};

	if (coverage_describe_gaps(&summary->coverage, &gaps))
		page_add_paragraph(page, STYLE_YELLOW, "Sampling %s", buffer_get_string(&gaps));
	heap_summary_show_limits(summary, page);
	if (summary->unattributed_losses)
		page_add_paragraph(page, STYLE_YELLOW,
				   "Left out: %s lost sample%s that the filters cannot place",
				   units_format_count(summary->unattributed_losses).text,
				   get_plural_suffix(summary->unattributed_losses));
}

void summary_show(const struct summary *summary, struct page *page)
{
	if (page->is_json) {
		add_json(summary, page);
		return;
	}

	scoped(buffer) struct buffer line = {0};
	struct totals totals = compute_totals(summary);
	uint64_t incomplete_count = totals.lost + totals.truncated;

	describe_amount(summary, totals, &line);
	describe_programs(summary, &line);
	show_line(page, STYLE_BOLD, &line);
	describe_quality(summary, totals, true, &line);
	show_line(page, incomplete_count > totals.samples / 100 ? STYLE_YELLOW : STYLE_FAINT,
		  &line);
	describe_context(summary, &line);
	show_line(page, STYLE_FAINT, &line);
	heap_summary_show(summary, page);
	show_other_measures(summary, page);
	show_coverage_warnings(summary, page);
}

void summary_show_line(const struct summary *summary, const char *label, struct page *page)
{
	if (page->is_json) {
		buffer_append_char(page_begin_member(page, label), '{');
		add_json(summary, page);
		buffer_append_char(&page->screen.text, '}');
		return;
	}

	scoped(buffer) struct buffer line = {0};
	struct totals totals = compute_totals(summary);

	buffer_printf(&line, "%-6s  ", label);
	describe_amount(summary, totals, &line);
	buffer_append_string(&line, "; ");
	describe_quality(summary, totals, false, &line);
	show_line(page, STYLE_PLAIN, &line);
	show_coverage_warnings(summary, page);
}
