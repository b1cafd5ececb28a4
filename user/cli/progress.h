/* The progress line, drawn on stderr while recording if that is a terminal. */
#pragma once

#include "session/summary.h"

struct progress {
	bool shares_terminal; /* a command may be writing to it too */
	bool is_shown;
};

/* For summary_sink_create(), with a struct progress as the context. */
void progress_draw(const struct summary *summary, void *progress);
void progress_erase(struct progress *progress);
