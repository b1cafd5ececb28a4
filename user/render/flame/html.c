/*
 * The interactive flame graph: one page with embedded style, scripts and data. The data is
 * compressed and base64-encoded, so no name from a profiled program reaches the HTML parser.
 */
#include <libdeflate.h>

#include "analysis/wait_log.h"
#include "format/format.h"
#include "render/flame/flame.h"
#include "render/flame/page_data.h"

/* Defines string `name` as the concatenation of `files`. arm64's GOT needs a global symbol. */
#define EMBED(name, files)                                             \
	extern const char name[];                                      \
	__asm__(".pushsection .rodata\n.globl " #name "\n" #name ":\n" \
		".irp file, " files "\n"                               \
		".incbin \"user/render/flame/\\file\"\n"               \
		".endr\n"                                              \
		".byte 0\n"                                            \
		".popsection")

EMBED(flame_markup, "page.html");
EMBED(flame_style, "page.css, tables.css");
/* Each module comes after those that it imports. */
EMBED(flame_scripts,
      "data.js, display.js, format.js, state.js, bins.js, selection.js, search.js, "
      "tree.js, costs.js, colors.js, model.js, tooltip.js, cells.js, table_view.js, "
      "source_view.js, box_details.js, layout.js, flame_view.js, axis.js, overview.js, "
      "slice_details.js, tracks.js, timeline_view.js, threads.js, header.js, page.js");

struct html {
	struct sink sink;
	struct format_options options;
	struct sample_aggregator sample_aggregator; /* receives every event except samples */
	struct timeline timeline;
	struct wait_log waits;
	page_slices slices;
};

static void append_base64(struct buffer *out, const uint8_t *bytes, size_t size)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t offset = 0; offset < size; offset += 3) {
		size_t chunk_size = MIN(size - offset, 3);
		char *quad = buffer_extend(out, 4);
		uint32_t bits = 0;

		for (size_t i = 0; i < chunk_size; i++)
			bits |= bytes[offset + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			quad[i] = i <= chunk_size ? digits[bits >> (18 - 6 * i) & 63] : '=';
	}
}

static void append_data(struct buffer *out, const struct flame_page *page)
{
	scoped(buffer) struct buffer data = {0};

	page_data_append(&data, page);

	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);

	if (!compressor)
		alloc_fail();

	size_t capacity = libdeflate_zlib_compress_bound(compressor, data.size);
	scoped(memory) uint8_t *compressed = alloc_resize(nullptr, capacity, 1);
	size_t size =
		libdeflate_zlib_compress(compressor, data.data, data.size, compressed, capacity);

	libdeflate_free_compressor(compressor);
	append_base64(out, compressed, size);
}

/* Appends `text` up to `marker` to `out`. Returns the text after `marker`. */
static const char *append_until(struct buffer *out, const char *text, const char *marker)
{
	const char *found = strstr(text, marker);

	buffer_append(out, text, found - text);
	return found + strlen(marker);
}

/* Appends all modules as one module, by removing their import statements. */
static void append_scripts(struct buffer *out)
{
	const char *rest = flame_scripts;

	while (strstr(rest, "\nimport "))
		rest = strchr(append_until(out, rest, "\nimport "), ';') + 1;
	buffer_append_string(out, rest);
}

static struct error *write_page(const struct flame_page *page, struct output *output)
{
	scoped(buffer) struct buffer text = {0};
	const char *rest = append_until(&text, flame_markup, "<!-- style -->");

	buffer_printf(&text, "<style>\n%s</style>", flame_style);
	rest = append_until(&text, rest, "<!-- scripts -->");
	buffer_append_string(&text, "<script id=\"data\" type=\"application/octet-stream\">");
	append_data(&text, page);
	buffer_append_string(&text, "</script>\n<script type=\"module\">\n");
	append_scripts(&text);
	buffer_printf(&text, "</script>%s", rest);
	return output_drain(output, &text);
}

struct error *flame_write_difference(const struct sample_aggregator *before,
				     const struct sample_aggregator *after, struct measure measure,
				     const char *const input_names[static 2], struct output *output)
{
	scoped(timeline) struct timeline sides = {0};

	timeline_add_aggregated_rows(&sides, before, 0);
	timeline_add_aggregated_rows(&sides, after, 1);
	return write_page(&(struct flame_page){after,
					       before,
					       &sides,
					       measure,
					       &(page_slices){},
					       {input_names[0], input_names[1]}},
			  output);
}

static void add_sample(struct html *html, struct sample sample, uint64_t count)
{
	sample.type = html->sample_aggregator.type_map[sample.type];
	timeline_add_sample(&html->timeline, &sample, count,
			    sample_is_interval(html->sample_aggregator.recording, &sample));
}

static void add_call(struct html *html, const struct timed_call *call)
{
	if (timed_call_has_duration(call))
		vector_push(&html->slices,
			    (struct page_slice){call->start_ns + html->waits.realtime_offset_ns,
						call->duration_ns, call->thread, call->name});
}

static struct error *finish_page(struct html *html)
{
	TRY(sink_signal(&html->waits.sink, EVENT_FINISH));
	vector_for_each(wait, &html->waits.entries) {
		if (log_entry_is_individual(wait))
			vector_push(
				&html->slices,
				(struct page_slice){wait->start_ns, wait->weight, wait->thread,
						    .stack = wait->stack,
						    .waker = *profile_get_related(
							    html->options.profile, wait->related),
						    .wait = wait->kind, .waker_kind = wait->waker});
	}
	return write_page(&(struct flame_page){&html->sample_aggregator, nullptr, &html->timeline,
					       html->options.measure, &html->slices,
					       .embeds_source = html->options.embeds_source},
			  html->options.output);
}

static struct error *html_accept(struct sink *sink, const struct event *event)
{
	struct html *html = container_of(sink, struct html, sink);

	switch (event->kind) {
	case EVENT_SAMPLE:
		add_sample(html, event->sample, 1);
		return event->sample.wait_flags ? sink_send(&html->waits.sink, event) : nullptr;
	case EVENT_CALL:
		add_call(html, &event->call);
		return nullptr;
	case EVENT_LOSS:
		add_sample(html, loss_to_sample(html->options.profile, &event->loss),
			   event->loss.count);
		return nullptr;
	case EVENT_BEGIN:
		html->options.measure = format_resolve_measure(html->options.measure, event->begin);
		timeline_begin_input(&html->timeline, event->begin);
		TRY(sink_send(&html->waits.sink, event));
		break;
	case EVENT_END:
		timeline_end_input(&html->timeline, event->end_ns);
		break;
	case EVENT_FINISH:
		return finish_page(html);
	default:
		break;
	}
	return sample_aggregator_accept(&html->sample_aggregator, event);
}

static void html_destroy(struct sink *sink)
{
	struct html *html = container_of(sink, struct html, sink);

	sample_aggregator_deinit(&html->sample_aggregator);
	timeline_release(&html->timeline);
	wait_log_release(&html->waits);
	vector_deinit(&html->slices);
	free(html);
}

static struct sink *html_create(const struct format_options *options)
{
	struct html *html = NEW(struct html);

	html->sink = (struct sink){.accept = html_accept, .destroy = html_destroy};
	html->options = *options;
	html->sample_aggregator.profile = options->profile;
	wait_log_init(&html->waits, options->profile, false);
	return &html->sink;
}

static const struct format html_format = {
	.name = "html",
	.extensions = (const char *const[]){".html", ".htm", nullptr},
	.open_hint = "in a web browser",
	.create_sink = html_create,
};
REGISTER(format, html_format);
