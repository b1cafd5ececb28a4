#include "cli/progress.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/clock.h"
#include "base/units.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define ERASE_LINE "\r\033[K"
#define GO_TO_LAST_ROW "\033[9999;1H"
#define SCROLL_ONLY_TO_ROW "\033[1;%ur"
#define SCROLL_ALL "\033[r"
/* Moves down one row, scrolling if necessary, and back up, so that the bottom row is free. */
#define FREE_BOTTOM_ROW "\033D\033[A"

/* Global, because a signal handler releases the row. */
static volatile sig_atomic_t reserved_row;

static void release_row(void)
{
	static const char escape_codes[] =
		SAVE_CURSOR SCROLL_ALL GO_TO_LAST_ROW ERASE_LINE RESTORE_CURSOR;

	if (reserved_row && write(STDERR_FILENO, escape_codes, sizeof(escape_codes) - 1) > 0)
		reserved_row = 0;
}

/* Restores the full scrolling region for the shell before the signal stops the process. */
static void handle_stop_signal(int number)
{
	struct sigaction default_action = {.sa_handler = SIG_DFL};
	struct sigaction previous_action;
	int code = errno;

	release_row();
	sigaction(number, &default_action, &previous_action);
	raise(number);
	sigaction(number, &previous_action, nullptr);
	errno = code;
}

static void install_stop_handler(int number)
{
	struct sigaction action;

	if (sigaction(number, nullptr, &action) || action.sa_handler != SIG_DFL)
		return;
	action = (struct sigaction){.sa_handler = handle_stop_signal,
				    .sa_flags = SA_NODEFER | SA_RESTART};
	sigaction(number, &action, nullptr);
}

static void reserve_row(unsigned row)
{
	install_stop_handler(SIGTSTP);
	reserved_row = (sig_atomic_t)row;
	fprintf(stderr, FREE_BOTTOM_ROW SAVE_CURSOR SCROLL_ONLY_TO_ROW RESTORE_CURSOR, row - 1);
}

/* False in a background process group, and while a full-screen program uses the terminal. */
static bool can_draw(struct winsize *size)
{
	const char *terminal = getenv("TERM");
	struct termios modes;

	return !(terminal && strcmp(terminal, "dumb") == 0) &&
	       tcgetpgrp(STDERR_FILENO) == getpgrp() && !tcgetattr(STDERR_FILENO, &modes) &&
	       modes.c_lflag & ICANON && !ioctl(STDERR_FILENO, TIOCGWINSZ, size);
}

void progress_draw(const struct summary *summary, void *context)
{
	struct progress *progress = context;
	struct winsize size;
	char line[128];

	if (!can_draw(&size)) {
		progress_erase(progress);
		return;
	}
	snprintf(line, sizeof(line), "Recording: %.0f s, %s samples, %s lost. Ctrl-C ends it.",
		 (double)(summary->end_ns - summary->start_ns) / NS_PER_SECOND,
		 units_format_count(summary->samples).text,
		 units_format_count(summary_count_lost(summary)).text);

	int width = size.ws_col ? size.ws_col - 1 : (int)sizeof(line);

	if (!progress->shares_terminal || size.ws_row < 3) {
		fprintf(stderr, ERASE_LINE "%.*s", width, line);
		progress->is_shown = true;
		return;
	}
	/* A reserved row keeps the line separate from the command's output. */
	if (reserved_row != size.ws_row)
		reserve_row(size.ws_row);
	fprintf(stderr, SAVE_CURSOR GO_TO_LAST_ROW ERASE_LINE "%.*s" RESTORE_CURSOR, width, line);
}

void progress_erase(struct progress *progress)
{
	release_row();
	if (progress->is_shown)
		fputs(ERASE_LINE, stderr);
	progress->is_shown = false;
}
