#include "render/screen.h"

#include <sys/ioctl.h>

#include "base/text.h"
#include "render/text_fit.h"

enum {
	DEFAULT_WIDTH = 120,
	DEFAULT_HEIGHT = 32,
	MIN_WIDTH = 40,
	MAX_WIDTH = 4096,
	MIN_FREE_LINES = 3
};

struct screen screen_make(int fd)
{
	struct screen screen = {.is_terminal = isatty(fd)};
	struct winsize size = {0};
	const char *columns = getenv("COLUMNS");
	const char *no_color = getenv("NO_COLOR");
	const char *terminal = getenv("TERM");

	ioctl(fd, TIOCGWINSZ, &size);
	screen.width = size.ws_col					     ?:
			       (columns ? strtoul(columns, nullptr, 10) : 0) ?:
									       DEFAULT_WIDTH;
	screen.width = MIN(MAX(screen.width, MIN_WIDTH), MAX_WIDTH);
	screen.height = size.ws_row ?: DEFAULT_HEIGHT;
	screen.has_color = screen.is_terminal && !(no_color && *no_color) &&
			   !(terminal && strcmp(terminal, "dumb") == 0);
	return screen;
}

void screen_release(struct screen *screen)
{
	buffer_release(&screen->text);
}

void screen_append(struct screen *screen, enum style style, const char *text, size_t size)
{
	static const int codes[] = {[STYLE_BOLD] = 1,
				    [STYLE_FAINT] = 2,
				    [STYLE_RED] = 31,
				    [STYLE_GREEN] = 32,
				    [STYLE_YELLOW] = 33};

	if (screen->has_color && style != STYLE_PLAIN && size)
		buffer_printf(&screen->text, "\033[%dm%.*s\033[m", codes[style], (int)size, text);
	else
		buffer_append(&screen->text, text, size);
}

void screen_end_line(struct screen *screen)
{
	while (screen->text.size && screen->text.data[screen->text.size - 1] == ' ')
		screen->text.size--;
	buffer_append_char(&screen->text, '\n');
	screen->lines++;
}

void screen_add_blank_line(struct screen *screen)
{
	if (screen->lines)
		screen_end_line(screen);
}

void screen_add_paragraph(struct screen *screen, enum style style, const char *format, ...)
{
	scoped(buffer) struct buffer raw = {0};
	scoped(buffer) struct buffer text = {0};
	scoped(buffer) struct buffer line = {0};
	va_list args;

	va_start(args, format);
	buffer_vprintf(&raw, format, args);
	va_end(args);
	text_append_printable(&text, raw.data, raw.size);
	for (char *rest = buffer_get_string(&text); *rest;) {
		char *end = rest + strcspn(rest, " ");

		while (*end) {
			char *next = end + 1 + strcspn(end + 1, " ");

			if (fit_measure_width(rest, next - rest) > screen->width)
				break;
			end = next;
		}

		char *following = end + (*end != '\0');

		*end = '\0';
		line.size = 0;
		fit_keeping_start(&line, rest, screen->width);
		screen_append(screen, style, line.data, line.size);
		screen_end_line(screen);
		rest = following;
	}
}

size_t screen_get_free_lines(const struct screen *screen, size_t reserved_lines)
{
	size_t used = screen->lines + reserved_lines;

	return MAX(screen->height - MIN(used, screen->height), MIN_FREE_LINES);
}
