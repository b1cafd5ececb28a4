#include "render/heap_summary.h"

#include "encoding/json.h"
#include "profile/sample_aggregator.h"
#include "render/weight_format.h"

enum { MAX_LISTED_PROGRAMS = 5 };

/* Returns the enum heap_type of the measure, or -1. */
static int get_heap_type(const struct summary *summary)
{
	int first = heap_find_first_type(&summary->sample_aggregator->recording->types);
	int type = __builtin_ctzg(summary->measure.types) - first;

	return summary->heap && summary->heap->session_count && first >= 0 && type >= 0 &&
			       type < HEAP_TYPE_COUNT ?
		       type :
		       -1;
}

static void add_json(const struct heap_statistics *heap, enum heap_type type, struct page *page)
{
	struct buffer *text = page_begin_member(page, "heap");

	buffer_append_char(text, '{');
	buffer_printf(page_begin_member(page, "standard_error"), "%.0f",
		      sqrt(heap->variances[type]));
	json_append_unsigned(page_begin_member(page, "lost_bytes"), heap->lost_weight);
	json_append_unsigned(page_begin_member(page, "untracked_bytes"), heap->untracked_weight);
	json_append_unsigned(page_begin_member(page, "exited_bytes"), heap->exited_weight);
	buffer_append_string(page_begin_member(page, "includes_exited"),
			     heap->includes_exited ? "true" : "false");
	buffer_append_string(page_begin_member(page, "attached"),
			     heap->is_attached ? "true" : "false");
	buffer_append_char(page_begin_member(page, "unobserved"), '[');
	for (uint32_t id = 1; id <= intern_get_count(&heap->unobserved_programs); id++) {
		buffer_append_string(text, id > 1 ? ", " : "");
		json_append_text(text, intern_get_key(&heap->unobserved_programs, id));
	}
	buffer_append_char(text, ']');
	if (heap->session_count == 1) {
		json_append_unsigned(page_begin_member(page, "peak_bytes"), heap->peak_weight);
		json_append_unsigned(page_begin_member(page, "peak_ns"), heap->peak_offset_ns);
		json_append_unsigned(page_begin_member(page, "bin_ns"), heap->bin_width_ns);
		buffer_append_char(page_begin_member(page, "sizes"), '[');
		for (size_t i = 0; i < heap->bin_count; i++) {
			buffer_append_string(text, i ? ", " : "");
			json_append_unsigned(text, heap->sizes[i]);
		}
		buffer_append_char(text, ']');
	}
	buffer_append_char(text, '}');
}

static void show_sizes(const struct heap_statistics *heap, struct page *page)
{
	static const char *const levels[] = {"_", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
	scoped(buffer) struct buffer chart = {};

	for (size_t i = 0; i < heap->bin_count; i++) {
		double share = fmin(compute_share(heap->sizes[i], heap->peak_weight), 1);
		size_t max_level = ARRAY_SIZE(levels) - 1;

		buffer_append_string(&chart, levels[(size_t)ceil(share * (double)max_level)]);
	}
	screen_add_paragraph(&page->screen, STYLE_PLAIN, "Heap size: %s peak %s at %s",
			     buffer_get_string(&chart), units_format_size(heap->peak_weight).text,
			     units_format_duration(heap->peak_offset_ns).text);
}

void heap_summary_show(const struct summary *summary, struct page *page)
{
	const struct heap_statistics *heap = summary->heap;
	int type = get_heap_type(summary);

	if (type < 0)
		return;
	if (page->is_json) {
		add_json(heap, type, page);
		return;
	}

	enum unit unit = measure_get_unit(summary->sample_aggregator->recording, summary->measure);

	if (heap->session_count == 1 && heap->peak_weight)
		show_sizes(heap, page);
	screen_add_paragraph(&page->screen, STYLE_FAINT,
			     "Sampling error of the total: %s (one standard error)",
			     format_weight(sqrt(heap->variances[type]), unit).text);
}

static void show_unobserved_programs(const struct intern_table *programs, struct page *page)
{
	scoped(buffer) struct buffer names = {};
	size_t count = intern_get_count(programs);

	for (uint32_t id = 1; id <= MIN(count, MAX_LISTED_PROGRAMS); id++)
		buffer_printf(&names, "%s%s", id > 1 ? ", " : "",
			      (const char *)intern_get_key(programs, id));
	if (count > MAX_LISTED_PROGRAMS)
		buffer_printf(&names, " and %zu more", count - MAX_LISTED_PROGRAMS);
	if (count)
		page_add_paragraph(page, STYLE_YELLOW, "No allocation was observed in: %s",
				   buffer_get_string(&names));
}

void heap_summary_show_limits(const struct summary *summary, struct page *page)
{
	const struct heap_statistics *heap = summary->heap;
	int type = get_heap_type(summary);

	if (type < 0)
		return;
	show_unobserved_programs(&heap->unobserved_programs, page);
	if (type == HEAP_ALLOC_SPACE)
		return;
	if (heap->lost_weight)
		page_add_paragraph(page, STYLE_YELLOW,
				   "Left out: %s of allocations whose samples were lost",
				   units_format_size(heap->lost_weight).text);
	if (type == HEAP_ALLOC_OBJECTS)
		return;
	if (heap->untracked_weight)
		page_add_paragraph(page, STYLE_YELLOW,
				   "Left out: %s that was in use when frees were lost",
				   units_format_size(heap->untracked_weight).text);
	if (heap->is_attached)
		page_add_paragraph(page, STYLE_FAINT,
				   "Memory that was allocated before recording began is unknown");
	if (heap->exited_weight && type != HEAP_PEAK_SPACE)
		page_add_paragraph(page, STYLE_FAINT, "%s %s that processes held when they exited",
				   heap->includes_exited ? "Includes" : "Left out:",
				   units_format_size(heap->exited_weight).text);
}
