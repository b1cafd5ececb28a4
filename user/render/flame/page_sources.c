/* The section of the page's data that holds source text. */
#include "analysis/source_file.h"
#include "base/log.h"
#include "render/flame/page_encoder.h"

/* As in source_view.js. Lines that the page cannot show are left out. */
constexpr uint32_t CONTEXT_LINES = 4;

struct sampled_line {
	string_id file;
	uint32_t number;
};

static int compare_lines(const void *left_item, const void *right_item)
{
	const struct sampled_line *left = left_item, *right = right_item;

	return COMPARE(left->file, right->file) ?: COMPARE(left->number, right->number);
}

/* `lines` are sorted, and all in one file. Returns false if that cannot be read. */
static bool put_source(struct page_encoder *encoder, const struct sampled_line *lines, size_t count)
{
	scoped(source_file) struct source_file file = {};
	scoped(buffer) struct buffer text = {};
	size_t next = 0;

	if (log_debug_error(
		    source_file_read(profile_get_string(encoder->profile, lines->file), &file)))
		return false;

	size_t last = MIN(file.line_starts.count, (size_t)lines[count - 1].number + CONTEXT_LINES);

	page_put_string(encoder, lines->file);
	varint_append(encoder->out, file.modified_realtime_ns >
					    encoder->page->sample_aggregator->end_realtime_ns);
	varint_append(encoder->out, last);
	for (size_t number = 1; number <= last; number++) {
		while ((size_t)lines[next].number + CONTEXT_LINES < number)
			next++;
		text.size = 0;
		if (number + CONTEXT_LINES >= lines[next].number)
			source_file_append_line(&file, number, &text);
		page_put_text(encoder, text.data, text.size);
	}
	return true;
}

void page_put_sources(struct page_encoder *encoder)
{
	scoped(vector) VECTOR(struct sampled_line) lines = {};
	scoped(buffer) struct buffer sources = {};
	struct buffer *out = encoder->out;
	size_t source_count = 0, missing_count = 0;

	vector_for_each(id, &encoder->paths.location_order) {
		const struct flame_location *location = paths_get_location(&encoder->paths, *id);

		if (encoder->page->embeds_source && location->file && location->line)
			vector_push(&lines, (struct sampled_line){location->file, location->line});
	}
	vector_sort(&lines, compare_lines);
	encoder->out = &sources;
	for (size_t first = 0, end = 0; first < lines.count; first = end) {
		while (end < lines.count && lines.items[end].file == lines.items[first].file)
			end++;
		*(put_source(encoder, &lines.items[first], end - first) ? &source_count :
									  &missing_count) += 1;
	}
	encoder->out = out;
	varint_append(out, source_count);
	buffer_append(out, sources.data, sources.size);
	if (encoder->page->embeds_source)
		log_message("embedded %zu of %zu source files%s", source_count,
			    source_count + missing_count,
			    missing_count ? "; --verbose lists the others" : "");
}
