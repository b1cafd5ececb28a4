/*
 * A static flame graph of bounded size. The widest boxes are named rectangles; narrower boxes are
 * unnamed path strokes.
 */
#include "base/hash.h"
#include "base/text.h"
#include "format/format.h"
#include "render/flame/boxes.h"
#include "render/weight_format.h"

enum {
	WIDTH = 1200,
	MARGIN = 12,
	GRAPH_WIDTH = WIDTH - 2 * MARGIN,
	HEADER_HEIGHT = 44,
	FOOTER_HEIGHT = 34,
	ROW_HEIGHT = 16,
	CHARACTER_WIDTH = 7,
	LABELLED_WIDTH = 5 * CHARACTER_WIDTH,
	ROWS_ABOVE_LABELS = 6, /* a deep, narrow stack would leave the image mostly empty */
	MAX_ROWS = 128,
	MAX_NAMED_BOXES = 500,
	MAX_BOXES = 3000,
	MAX_TITLE_CHARACTERS = 100,
	SHADE_COUNT = 4,
	CATEGORY_INLINED = LOCATION_KIND_COUNT,
	CATEGORY_COUNT,
};

static const struct {
	const char *legend;
	const char *shades[SHADE_COUNT];
} categories[CATEGORY_COUNT] = {
	[FRAME_NATIVE] = {"native", {"#f59e5b", "#f7ad63", "#f28f5c", "#f8bb68"}},
	[FRAME_KERNEL] = {"kernel", {"#7db4ec", "#8cc0f0", "#74a8e8", "#98c8f2"}},
	[FRAME_INTERPRETED] = {"interpreted", {"#8fcf86", "#9fd78c", "#80c684", "#addc92"}},
	[FRAME_JIT] = {"JIT", {"#6ccfc4", "#7fd6c6", "#62c6c6", "#8fdcd0"}},
	[FRAME_MARKER] = {"truncated or lost", {"url(#m)", "url(#m)", "url(#m)", "url(#m)"}},
	[LOCATION_PROCESS] = {"process", {"#c9ced6", "#c9ced6", "#c9ced6", "#c9ced6"}},
	[LOCATION_WAIT] = {"off CPU", {"#bba9ec", "#c4b3f0", "#b2a0e8", "#cbbcf2"}},
	[CATEGORY_INLINED] = {"inlined", {"#fbd9a8", "#fce2b4", "#fad0a4", "#fde8bd"}},
};

static const char preamble[] =
	"<style>text{font:11.5px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;"
	"fill:#1f2328;pointer-events:none}.i{font-style:italic}path{stroke-width:15}"
	".n{font:13px system-ui,sans-serif;fill:#59636e}.b{fill:#fff}"
	"@media(prefers-color-scheme:dark){.n{fill:#9da7b3}.b{fill:#14171c}}</style>\n"
	"<pattern id=\"m\" width=\"8\" height=\"8\" patternUnits=\"userSpaceOnUse\" "
	"patternTransform=\"rotate(45)\"><rect width=\"8\" height=\"8\" fill=\"#f9c6cb\"/>"
	"<rect width=\"4\" height=\"8\" fill=\"#f0949e\"/></pattern>\n"
	"<rect class=\"b\" width=\"100%\" height=\"100%\" rx=\"6\"/>\n";

struct svg {
	struct sink sink;
	struct format_options options;
	struct sample_aggregator sample_aggregator;
	struct boxes boxes;
	uint32_t rows;
	bool uses_category[CATEGORY_COUNT];
	struct buffer strokes[CATEGORY_COUNT][SHADE_COUNT];
	struct buffer text;
};

/* Appends `bytes` as XML text, truncated with an ellipsis to `max_length` characters. */
static void append_text(struct svg *svg, const char *bytes, size_t size, size_t max_length)
{
	scoped(buffer) struct buffer printable = {0};
	size_t characters = 0;
	size_t truncated_size = 0;

	text_append_printable(&printable, bytes, size);
	for (size_t i = 0; i < printable.size && characters <= max_length; i++)
		if ((printable.data[i] & 0xc0) != 0x80 && ++characters == max_length)
			truncated_size = i;
	if (characters > max_length) {
		printable.size = truncated_size;
		buffer_append_string(&printable, "…");
	}
	for (size_t i = 0; i < printable.size; i++) {
		char byte = printable.data[i];

		if (byte == '<' || byte == '>' || byte == '&')
			buffer_printf(&svg->text, "&#%d;", byte);
		else
			buffer_append_char(&svg->text, byte);
	}
}

static void append_title(struct svg *svg, const struct flame_location *location)
{
	append_text(svg, profile_get_string(svg->options.profile, location->name),
		    profile_get_string_size(svg->options.profile, location->name),
		    MAX_TITLE_CHARACTERS);
	if (!location->qualifier)
		return;

	scoped(memory) char *suffix = alloc_printf(
		" [%s]", profile_get_string(svg->options.profile, location->qualifier));

	append_text(svg, suffix, strlen(suffix), MAX_TITLE_CHARACTERS);
}

/* Shortens the name to `max_length`: drops parameters and templates, then outer scopes. */
static void append_label(struct svg *svg, const struct flame_location *location, size_t max_length)
{
	scoped(buffer) struct buffer name = {0};

	buffer_append_string(&name, profile_get_string(svg->options.profile, location->name));
	if (name.size > max_length) {
		name.size = 0;
		paths_append_short_name(&svg->boxes.paths, location, &name);
	}

	const char *label = buffer_get_string(&name);
	const char *end = label + name.size;

	while ((size_t)(end - label) > max_length && strstr(label, "::"))
		label = strstr(label, "::") + strlen("::");
	append_text(svg, label, end - label, max_length);
}

static struct units_text format_box_weight(const struct svg *svg, uint64_t weight)
{
	return format_weight((double)weight, measure_get_unit(svg->sample_aggregator.recording,
							      svg->options.measure));
}

static double convert_to_pixels(const struct svg *svg, uint64_t weight)
{
	return GRAPH_WIDTH * (double)weight / (double)svg->boxes.weight;
}

static void draw_box(struct svg *svg, const struct box *box, bool named)
{
	const struct flame_location *location =
		paths_get_location(&svg->boxes.paths, box->location);
	const char *name = profile_get_string(svg->options.profile, location->name);
	unsigned category = location->inlined ? CATEGORY_INLINED : location->kind;
	unsigned shade = XXH3_64bits(name, strlen(name)) % SHADE_COUNT;
	unsigned top = HEADER_HEIGHT + (svg->rows - 1 - box->depth) * ROW_HEIGHT;
	double left = MARGIN + convert_to_pixels(svg, box->start);
	double width = convert_to_pixels(svg, box->weight);

	width -= MIN(width / 4, 1); /* gap between adjacent boxes */
	svg->uses_category[category] = true;
	if (!named) {
		buffer_printf(&svg->strokes[category][shade], "M%.1f %u.5h%.1f", left,
			      top + ROW_HEIGHT / 2 - 1, width);
		return;
	}
	buffer_printf(&svg->text,
		      "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" fill=\"%s\"><title>",
		      left, top, width, ROW_HEIGHT - 1, categories[category].shades[shade]);
	append_title(svg, location);
	buffer_printf(&svg->text, " (%s, %s)</title></rect>\n",
		      format_box_weight(svg, box->weight).text,
		      format_share(convert_to_pixels(svg, box->weight) / GRAPH_WIDTH).text);
	if (width < LABELLED_WIDTH)
		return;
	buffer_printf(&svg->text, "<text%s x=\"%.0f\" y=\"%u\">",
		      location->inlined ? " class=\"i\"" : "", left + 3, top + ROW_HEIGHT - 5);
	append_label(svg, location, (size_t)(width - 5) / CHARACTER_WIDTH);
	buffer_append_string(&svg->text, "</text>\n");
}

static void draw_boxes(struct svg *svg)
{
	for (size_t i = 0; i < svg->boxes.list.count; i++)
		if (svg->boxes.list.items[i].depth < svg->rows)
			draw_box(svg, &svg->boxes.list.items[i], i < MAX_NAMED_BOXES);
	for (size_t category = 0; category < CATEGORY_COUNT; category++) {
		for (size_t shade = 0; shade < SHADE_COUNT; shade++) {
			struct buffer *strokes = &svg->strokes[category][shade];

			if (strokes->size)
				buffer_printf(&svg->text, "<path stroke=\"%s\" d=\"%s\"/>\n",
					      categories[category].shades[shade],
					      buffer_get_string(strokes));
			buffer_release(strokes);
		}
	}
}

static void draw_heading(struct svg *svg)
{
	scoped(buffer) struct buffer subject = {};

	append_measure_subject(&subject, svg->sample_aggregator.recording, svg->options.measure);
	buffer_printf(&svg->text, "<text class=\"n\" x=\"%d\" y=\"26\">%s ", MARGIN,
		      format_box_weight(svg, svg->boxes.weight).text);
	append_text(svg, subject.data, subject.size, MAX_TITLE_CHARACTERS);
	buffer_printf(&svg->text, " in %s sample%s</text>\n",
		      units_format_count(svg->boxes.samples).text,
		      get_plural_suffix(svg->boxes.samples));
}

static void draw_footer(struct svg *svg, uint32_t full_rows)
{
	unsigned top = HEADER_HEIGHT + svg->rows * ROW_HEIGHT + 11;
	size_t left = MARGIN;

	for (size_t category = 0; category < CATEGORY_COUNT; category++) {
		if (!svg->uses_category[category])
			continue;
		buffer_printf(&svg->text,
			      "<rect x=\"%zu\" y=\"%u\" width=\"11\" height=\"11\" rx=\"2\" "
			      "fill=\"%s\"/><text class=\"n\" x=\"%zu\" y=\"%u\">%s</text>\n",
			      left, top, categories[category].shades[0], left + 16, top + 10,
			      categories[category].legend);
		left += 36 + strlen(categories[category].legend) * CHARACTER_WIDTH;
	}
	buffer_printf(&svg->text,
		      "<text class=\"n\" x=\"%d\" y=\"%u\" text-anchor=\"end\">%sunspool</text>\n",
		      WIDTH - MARGIN, top + 10,
		      full_rows > svg->rows ? "some stacks go on above the top row · " : "");
}

static struct error *write_image(struct svg *svg)
{
	uint32_t full_rows = 0;
	uint32_t labelled_rows = 0;

	boxes_lay_out(&svg->boxes, &svg->sample_aggregator, svg->options.measure);
	svg->boxes.list.count = MIN(svg->boxes.list.count, MAX_BOXES);
	vector_for_each(box, &svg->boxes.list) {
		full_rows = MAX(full_rows, box->depth + 1);
		if (convert_to_pixels(svg, box->weight) >= LABELLED_WIDTH)
			labelled_rows = full_rows;
	}
	svg->rows = MIN(MIN(full_rows, MAX_ROWS), labelled_rows + ROWS_ABOVE_LABELS);

	unsigned height = HEADER_HEIGHT + svg->rows * ROW_HEIGHT + FOOTER_HEIGHT;

	buffer_printf(&svg->text,
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		      "viewBox=\"0 0 %d %u\">\n%s",
		      WIDTH, height, WIDTH, height, preamble);
	draw_heading(svg);
	draw_boxes(svg);
	draw_footer(svg, full_rows);
	buffer_append_string(&svg->text, "</svg>\n");
	return output_drain(svg->options.output, &svg->text);
}

static struct error *svg_accept(struct sink *sink, const struct event *event)
{
	struct svg *svg = container_of(sink, struct svg, sink);

	if (event->kind == EVENT_BEGIN)
		svg->options.measure = format_resolve_measure(svg->options.measure, event->begin);
	TRY(sample_aggregator_accept(&svg->sample_aggregator, event));
	return event->kind == EVENT_FINISH ? write_image(svg) : nullptr;
}

static void svg_destroy(struct sink *sink)
{
	struct svg *svg = container_of(sink, struct svg, sink);

	sample_aggregator_deinit(&svg->sample_aggregator);
	boxes_deinit(&svg->boxes);
	buffer_release(&svg->text);
	free(svg);
}

static struct sink *svg_create(const struct format_options *options)
{
	struct svg *svg = NEW(struct svg);

	svg->sink = (struct sink){.accept = svg_accept, .destroy = svg_destroy};
	svg->options = *options;
	svg->sample_aggregator.profile = options->profile;
	svg->boxes.paths = (struct paths){options->profile, .with_process = true};
	svg->boxes.min_share = 0.5 / GRAPH_WIDTH;
	svg->boxes.max_rows = MAX_ROWS + 1; /* one extra row detects deeper stacks */
	return &svg->sink;
}

static const struct format svg_format = {
	.name = "svg",
	.extensions = (const char *const[]){".svg", nullptr},
	.open_hint = "in a web browser or an image viewer",
	.create_sink = svg_create,
};
REGISTER(format, svg_format);
