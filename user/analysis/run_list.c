#include "analysis/run_list.h"

static struct error *accept_event(struct sink *sink, const struct event *event)
{
	struct run_list *list = container_of(sink, struct run_list, sink);

	list->recording_count += event->kind == EVENT_BEGIN;
	if (event->kind == EVENT_BEGIN && list->has_repeats)
		vector_push(&list->runs, (struct sample_aggregator){list->profile});
	if (!list->runs.count)
		return nullptr;
	return sample_aggregator_accept(&list->runs.items[list->runs.count - 1], event);
}

struct run_list run_list_make(struct profile *profile, bool has_repeats)
{
	return (struct run_list){
		.sink.accept = accept_event, .profile = profile, .has_repeats = has_repeats};
}

void run_list_release(struct run_list *list)
{
	vector_for_each(run, &list->runs)
		sample_aggregator_deinit(run);
	vector_deinit(&list->runs);
}
