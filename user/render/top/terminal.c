#include "render/top/terminal.h"

#include <curses.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/background_thread.h"
#include "base/text.h"

constexpr int ESCAPE_KEY = 27;
constexpr int DELETE_KEY = 127;
constexpr int ESCAPE_DELAY_MS = 25;
constexpr int RESIZE_CHECK_MS = 250;
constexpr size_t MAX_SEARCH_SIZE = 200;
constexpr char KEY_LIST[] =
	"q quit  p pause  s sort  / search  Enter open  Esc back  t threads  w save";

struct top_terminal {
	struct top_state *state;
	struct top_options options;
	SCREEN *curses;
	FILE *input;
	int wake_fd;
	pthread_t thread;
	struct top_rows rows;
	size_t cursor; /* the index of the selected row, among the visible ones */
	bool is_searching;
};

/* Converts the parameter of an escape sequence from screen_append(). */
static attr_t convert_style(long code)
{
	constexpr long FIRST_COLOR_CODE = 30;

	if (code > FIRST_COLOR_CODE)
		return COLOR_PAIR(code - FIRST_COLOR_CODE);
	return code == 1 ? A_BOLD : code == 2 ? A_DIM : A_NORMAL;
}

static void draw_line(int y, char *text, bool is_selected)
{
	move(y, 0);
	for (attr_t style = A_NORMAL; text;) {
		attrset(is_selected ? A_REVERSE : style);
		addstr(strsep(&text, "\033"));
		if (text) {
			style = convert_style(strtol(text + strlen("["), &text, 10));
			text += strlen("m");
		}
	}
}

static void draw_status_line(const struct top_terminal *terminal)
{
	struct top_state *state = terminal->state;
	const struct buffer *search = &state->selection.search;
	scoped(buffer) struct buffer text = {};

	if (terminal->is_searching || (search->size && !state->message)) {
		buffer_append_string(&text, "Search: ");
		text_append_printable(&text, search->data, search->size);
	} else {
		const char *message = state->message ?: KEY_LIST;

		text_append_printable(&text, message, strlen(message));
	}
	attrset(terminal->is_searching || state->message ? A_BOLD : A_DIM);
	mvaddnstr(LINES - 1, 0, buffer_get_string(&text), COLS - 1);
}

static void draw_screen(struct top_terminal *terminal)
{
	struct top_state *state = terminal->state;
	scoped(screen) struct screen screen = screen_make(STDOUT_FILENO);

	if (is_term_resized((int)screen.height, (int)screen.width))
		resizeterm((int)screen.height, (int)screen.width);
	erase();
	if (state->has_frame)
		top_draw(&state->model, &state->selection, &screen, &terminal->rows);
	terminal->cursor = MIN(terminal->cursor, MAX(terminal->rows.ids.count, 1) - 1);

	char *rest = buffer_get_string(&screen.text);

	for (size_t y = 0; y < screen.lines && y + 1 < screen.height; y++)
		draw_line((int)y, strsep(&rest, "\n"),
			  y == terminal->rows.first_line + terminal->cursor);
	draw_status_line(terminal);
}

static void show_view(struct top_terminal *terminal, enum top_view view)
{
	struct top_selection *selection = &terminal->state->selection;

	selection->view = view;
	selection->search.size = selection->first_row = terminal->cursor = 0;
}

static void select_thread(struct top_terminal *terminal, uint32_t tid)
{
	struct top_state *state = terminal->state;

	state->selection.tid = tid;
	state->selection.is_paused = false;
	top_model_reset_functions(&state->model);
	show_view(terminal, TOP_FUNCTIONS);
}

static void open_row(struct top_terminal *terminal)
{
	struct top_state *state = terminal->state;
	struct top_selection *selection = &state->selection;

	if (terminal->cursor >= terminal->rows.ids.count)
		return;

	uint32_t id = terminal->rows.ids.items[terminal->cursor];

	if (selection->view == TOP_THREADS) {
		select_thread(terminal, id);
	} else if (id <= functions_get_count(&state->model.stream.functions)) {
		struct function function = functions_get(&state->model.stream.functions, id);

		selection->function = functions_add(&selection->names, &function);
		show_view(terminal, TOP_CALLS);
	}
}

static void go_back(struct top_terminal *terminal)
{
	const struct top_selection *selection = &terminal->state->selection;

	if (selection->search.size)
		show_view(terminal, selection->view);
	else if (selection->view != TOP_FUNCTIONS)
		show_view(terminal, TOP_FUNCTIONS);
	else if (selection->tid)
		select_thread(terminal, 0);
}

static void move_cursor(struct top_terminal *terminal, ssize_t distance)
{
	size_t *first_row = &terminal->state->selection.first_row;
	size_t visible_count = MAX(terminal->rows.ids.count, 1);
	ssize_t target = (ssize_t)(*first_row + terminal->cursor) + distance;
	size_t row = MAX(MIN(target, (ssize_t)terminal->rows.count - 1), 0);

	*first_row = MIN(row, MAX(*first_row + visible_count, row + 1) - visible_count);
	terminal->cursor = row - *first_row;
}

static void handle_search_key(struct top_terminal *terminal, int key)
{
	struct top_selection *selection = &terminal->state->selection;
	struct buffer *search = &selection->search;

	terminal->is_searching = key != '\n' && key != ESCAPE_KEY;
	selection->first_row = terminal->cursor = 0;
	if (key == ESCAPE_KEY)
		search->size = 0;
	else if (key == KEY_BACKSPACE || key == DELETE_KEY || key == '\b')
		search->size -= search->size > 0;
	else if (key >= ' ' && key <= UINT8_MAX && search->size < MAX_SEARCH_SIZE)
		buffer_append_char(search, (char)key);
}

static void handle_key(struct top_terminal *terminal, int key)
{
	struct top_state *state = terminal->state;
	struct top_selection *selection = &state->selection;
	ssize_t page_size = (ssize_t)terminal->rows.ids.count;

	free(TAKE(state->message));
	if (key == KEY_UP || key == KEY_DOWN)
		move_cursor(terminal, key == KEY_UP ? -1 : 1);
	else if (key == KEY_PPAGE || key == KEY_NPAGE)
		move_cursor(terminal, key == KEY_PPAGE ? -page_size : page_size);
	else if (terminal->is_searching)
		handle_search_key(terminal, key);
	else if (key == '\n' || key == KEY_RIGHT)
		open_row(terminal);
	else if (key == ESCAPE_KEY || key == KEY_LEFT)
		go_back(terminal);
	else if (key == 't')
		show_view(terminal, selection->view == TOP_THREADS ? TOP_FUNCTIONS : TOP_THREADS);
	else if (key == 'p' || key == ' ')
		selection->is_paused = !selection->is_paused;
	else if (key == 's')
		selection->sorts_by_total = !selection->sorts_by_total;
	else if (key == '/')
		terminal->is_searching = true;
	else if (key == 'w')
		state->is_save_requested = true;
	else if (key == 'q')
		terminal->options.quit(terminal->options.quit_context);
}

/* Handles at most one key, so that each sees the rows that the previous one led to. */
static bool update_screen(struct top_terminal *terminal, int key)
{
	struct top_state *state = terminal->state;

	pthread_mutex_lock(&state->mutex);

	bool is_finished = state->is_finished;

	if (key != ERR && key != KEY_RESIZE && !is_finished)
		handle_key(terminal, key);
	draw_screen(terminal);
	pthread_mutex_unlock(&state->mutex);
	/* A terminal can block, and must not do so while the events' thread needs the mutex. */
	refresh();
	return !is_finished;
}

static void *run_terminal(void *argument)
{
	struct top_terminal *terminal = argument;
	struct pollfd fds[] = {
		{terminal->wake_fd, POLLIN},
		{isatty(fileno(terminal->input)) ? fileno(terminal->input) : -1, POLLIN}};
	eventfd_t wake_count;

	for (int key = ERR; update_screen(terminal, key);) {
		if (key == ERR)
			poll(fds, ARRAY_SIZE(fds), RESIZE_CHECK_MS);
		eventfd_read(terminal->wake_fd, &wake_count);
		if (fds[1].revents & ~POLLIN)
			fds[1].fd = -1;
		key = fds[1].fd < 0 ? ERR : getch();
	}
	return nullptr;
}

static bool start_curses(struct top_terminal *terminal)
{
	/* Names are UTF-8 in any locale. */
	setlocale(LC_CTYPE, "C.UTF-8");
	terminal->curses = newterm(nullptr, stdout, terminal->input);
	if (!terminal->curses)
		return false;
	if (!tigetstr("cup")) {
		endwin();
		delscreen(terminal->curses);
		return false;
	}
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	start_color();
	use_default_colors();
	for (short color = COLOR_RED; color <= COLOR_YELLOW; color++)
		init_pair(color, color, -1);
	return true;
}

struct error *top_terminal_create(struct top_state *state, const struct top_options *options,
				  struct top_terminal **out)
{
	*out = nullptr;
	if (!isatty(STDOUT_FILENO))
		return nullptr;

	/* stdin may be a pipe that belongs to the command. */
	scoped(stream) FILE *input = fopen("/dev/tty", "re") ?: fopen("/dev/null", "re");
	scoped(fd) int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	scoped(memory) struct top_terminal *terminal = NEW(struct top_terminal);

	if (!input || wake_fd < 0)
		return error_from_errno("cannot open the terminal");
	*terminal = (struct top_terminal){state, *options, .input = input, .wake_fd = wake_fd};
	if (!start_curses(terminal))
		return nullptr;

	struct error *err = background_thread_start(run_terminal, terminal, &terminal->thread);

	if (err) {
		endwin();
		return err;
	}
	(void)TAKE(input);
	take_fd(&wake_fd);
	*out = TAKE(terminal);
	return nullptr;
}

void top_terminal_request_redraw(struct top_terminal *terminal)
{
	eventfd_write(terminal->wake_fd, 1);
}

void top_terminal_destroy(struct top_terminal *terminal)
{
	if (!terminal)
		return;
	pthread_mutex_lock(&terminal->state->mutex);
	terminal->state->is_finished = true;
	pthread_mutex_unlock(&terminal->state->mutex);
	top_terminal_request_redraw(terminal);
	pthread_join(terminal->thread, nullptr);
	endwin();
	delscreen(terminal->curses);
	fclose(terminal->input);
	close(terminal->wake_fd);
	vector_deinit(&terminal->rows.ids);
	free(terminal);
}
