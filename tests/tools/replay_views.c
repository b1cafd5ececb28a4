/*
 * Replays traces into the views of a live recording, with a flush after each trace.
 *
 *   replay_views top|hottest TRACE...
 */
#include <string.h>

#include "exit_on_error.h"
#include "format/trace_reader.h"
#include "render/hottest.h"
#include "render/top/top.h"

enum { HOTTEST_ROWS = 5 };

static void ignore_quit(void *context)
{
}

static struct error *replay_traces(bool is_top, char **paths)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(sink) struct sink *view =
		is_top ? top_create(&(struct top_options){profile, .quit = ignore_quit}) :
			 hottest_create(profile);

	for (; *paths; paths++) {
		TRY(trace_read_path(*paths, profile, view));
		TRY(sink_signal(view, EVENT_FLUSH));
	}
	TRY(sink_signal(view, EVENT_FINISH));
	if (!is_top)
		hottest_print(view, stdout, HOTTEST_ROWS);
	return nullptr;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: replay_views top|hottest TRACE...");

	exit_on_error(replay_traces(strcmp(argv[1], "top") == 0, argv + 2));
	return 0;
}
