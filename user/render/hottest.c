#include "render/hottest.h"

#include "analysis/streaming_ranking.h"
#include "render/ranking_table.h"

struct hottest {
	struct sink sink;
	struct streaming_ranking stream;
};

static struct error *hottest_accept(struct sink *sink, const struct event *event)
{
	streaming_ranking_accept(&container_of(sink, struct hottest, sink)->stream, event);
	return nullptr;
}

static void hottest_destroy(struct sink *sink)
{
	struct hottest *hottest = container_of(sink, struct hottest, sink);

	streaming_ranking_deinit(&hottest->stream);
	free(hottest);
}

struct sink *hottest_create(struct profile *profile)
{
	struct hottest *hottest = NEW(struct hottest);

	hottest->sink = (struct sink){hottest_accept, hottest_destroy, .streams = true};
	streaming_ranking_init(&hottest->stream, profile);
	return &hottest->sink;
}

void hottest_print(struct sink *hottest, FILE *file, size_t rows)
{
	struct streaming_ranking *stream = &container_of(hottest, struct hottest, sink)->stream;
	scoped(screen) struct screen screen = screen_make(fileno(file));
	scoped(table) struct table table = {0};

	if (!stream->recording)
		return;
	streaming_ranking_update(stream);
	ranking_tabulate(&stream->ranking, MIN(rows, ranking_count_self(&stream->ranking)),
			 measure_get_unit(stream->recording, stream->measure), &table);
	table_print(&table, &screen);
	if (stream->idle_threads)
		screen_add_paragraph(&screen, STYLE_FAINT, "Set aside: %zu idle thread%s",
				     stream->idle_threads, get_plural_suffix(stream->idle_threads));
	fputs(buffer_get_string(&screen.text), file);
}
