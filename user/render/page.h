/* The output of a command: text that fits one screen, or one JSON object. */
#pragma once

#include "render/table.h"

struct page {
	struct screen screen; /* screen.text also holds the JSON output */
	bool is_json;
	size_t rows; /* requested rows; 0 fills the screen, SIZE_MAX shows all */
};

/* Returns the row limit of the next table, leaving `reserved_lines` for later output. */
size_t page_get_row_limit(const struct page *page, size_t reserved_lines);

/* Starts member `key` of the open JSON object. Returns the buffer to append its value to. */
struct buffer *page_begin_member(struct page *page, const char *key);
void page_add_table(struct page *page, const char *key, const struct table *table);
/* Prints the `count` and `share` of the rows omitted from a table, if `count` is nonzero. */
void page_add_omitted_rows(struct page *page, size_t count, double share);
/* Prints a paragraph, unless the output is JSON. */
#define page_add_paragraph(page, ...) \
	((page)->is_json ? (void)0 : screen_add_paragraph(&(page)->screen, __VA_ARGS__))

struct page page_open(bool is_json, size_t rows);
/* Completes the page, and writes it to stdout. */
[[nodiscard]] struct error *page_write(struct page *page);
void page_release(struct page *page);
