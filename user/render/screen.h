/* Buffered, styled text for a terminal, pipe or file. */
#pragma once

#include "base/buffer.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_RED, STYLE_GREEN, STYLE_YELLOW };

struct screen {
	struct buffer text;
	size_t width;
	size_t height;
	size_t lines; /* written so far */
	bool is_terminal;
	bool has_color;
};

/* Returns an empty screen with the current terminal size of `fd`, or a default size. */
struct screen screen_make(int fd);
void screen_release(struct screen *screen);

/* `text` must contain only printable characters. */
void screen_append(struct screen *screen, enum style style, const char *text, size_t size);
void screen_end_line(struct screen *screen);
void screen_add_blank_line(struct screen *screen);
/* Appends formatted text, with unprintable bytes escaped, word-wrapped to screen->width. */
__attribute__((format(printf, 3, 4))) void screen_add_paragraph(struct screen *screen,
								enum style style,
								const char *format, ...);
/* Returns the number of unused lines minus `reserved_lines`, but at least 3. */
size_t screen_get_free_lines(const struct screen *screen, size_t reserved_lines);
