/* The interactive side of `top`: a thread that draws with ncurses and handles keys. */
#pragma once

#include <pthread.h>

#include "render/top/top.h"
#include "render/top/views.h"

/* What the terminal's thread shares with the thread that sends the events. */
struct top_state {
	pthread_mutex_t mutex;
	struct top_model model;
	struct top_selection selection;
	bool has_frame;
	bool is_save_requested;
	bool is_finished;
	char *message; /* replaces the list of keys until the next key */
};

struct top_terminal;

/* Stores nullptr if stdout is not a terminal that ncurses supports. Borrows `state`. */
[[nodiscard]] struct error *top_terminal_create(struct top_state *state,
						const struct top_options *options,
						struct top_terminal **out);
void top_terminal_request_redraw(struct top_terminal *terminal);
/* Restores the screen. Call it without the mutex. */
void top_terminal_destroy(struct top_terminal *terminal);
