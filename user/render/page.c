#include "render/page.h"

#include "base/output.h"

/* A blank line, the column titles, the omitted-rows line and the shell prompt. */
enum { LINES_AROUND_ROWS = 4 };

struct page page_open(bool is_json, size_t rows)
{
	struct page page = {screen_make(STDOUT_FILENO), is_json, rows};

	buffer_append_string(&page.screen.text, is_json ? "{" : "");
	return page;
}

size_t page_get_row_limit(const struct page *page, size_t reserved_lines)
{
	if (page->rows)
		return page->rows;
	return page->is_json ?
		       SIZE_MAX :
		       screen_get_free_lines(&page->screen, LINES_AROUND_ROWS + reserved_lines);
}

struct buffer *page_begin_member(struct page *page, const char *key)
{
	struct buffer *text = &page->screen.text;

	buffer_printf(text, "%s\"%s\": ", text->data[text->size - 1] == '{' ? "" : ",\n ", key);
	return text;
}

void page_add_table(struct page *page, const char *key, const struct table *table)
{
	if (page->is_json) {
		table_append_json(table, page_begin_member(page, key));
		return;
	}
	screen_add_blank_line(&page->screen);
	table_print(table, &page->screen);
	if (!table->cells.count)
		screen_add_paragraph(&page->screen, STYLE_PLAIN, "No samples to show");
}

void page_add_omitted_rows(struct page *page, size_t count, double share)
{
	if (count)
		page_add_paragraph(page, STYLE_FAINT, "%s in %s more; -n 0 shows all",
				   format_share(share).text, units_format_count(count).text);
}

struct error *page_write(struct page *page)
{
	scoped(output) struct output *output =
		output_create_from_fd(STDOUT_FILENO, "standard output");

	buffer_append_string(&page->screen.text, page->is_json ? "}\n" : "");
	return output_drain(output, &page->screen.text);
}

void page_release(struct page *page)
{
	screen_release(&page->screen);
}
