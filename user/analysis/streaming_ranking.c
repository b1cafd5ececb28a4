#include "analysis/streaming_ranking.h"

enum { MAX_MEMORY_BYTES = 8 << 20, PRUNED_FUNCTION_COUNT = 2000 };

void streaming_ranking_init(struct streaming_ranking *stream, struct profile *profile)
{
	*stream = (struct streaming_ranking){
		.profile = profile,
		.functions.profile = profile,
		.ranking.functions = &stream->functions,
	};
}

void streaming_ranking_deinit(struct streaming_ranking *stream)
{
	recording_destroy(stream->recording);
	weights_release(&stream->pending);
	vector_deinit(&stream->threads);
	ranking_release(&stream->ranking);
	functions_release(&stream->functions);
}

static void activate_thread(struct streaming_ranking *stream, struct thread_activity *thread)
{
	if (!thread->is_active && thread->only_wait)
		weights_add(&stream->pending, thread->only_wait, WAIT_OTHER, thread->weight);
	thread->is_active = true;
}

void streaming_ranking_select_threads(struct streaming_ranking *stream)
{
	bool all_are_idle = !stream->pending.count;

	if (!stream->threads.count)
		return;
	stream->idle_threads = 0;
	vector_for_each(thread, &stream->threads) {
		if (all_are_idle)
			activate_thread(stream, thread);
		stream->idle_threads += !thread->is_active && thread->only_wait;
	}
	vector_deinit(&stream->threads);
}

bool streaming_ranking_update(struct streaming_ranking *stream)
{
	streaming_ranking_select_threads(stream);
	ranking_add(&stream->ranking, &stream->pending);
	weights_release(&stream->pending);
	functions_invalidate_frames(&stream->functions);
	if (intern_get_memory(&stream->functions.texts) +
		    intern_get_memory(&stream->functions.keys) +
		    intern_get_memory(&stream->ranking.sites.keys) <=
	    MAX_MEMORY_BYTES)
		return false;
	ranking_prune(&stream->ranking, PRUNED_FUNCTION_COUNT);
	return true;
}

static void add_sample(struct streaming_ranking *stream, const struct sample *sample,
		       uint64_t count)
{
	struct thread_activity *thread = vector_get_or_extend(&stream->threads, sample->thread);

	stream->samples += count;
	if (!measure_has_type(stream->measure, sample->type))
		return;
	if (sample->wait == WAIT_NONE || sample->wait == WAIT_DISK ||
	    (thread->only_wait && thread->only_wait != sample->stack))
		activate_thread(stream, thread);
	if (thread->is_active)
		weights_add(&stream->pending, sample->stack, sample->wait, sample->weight);
	else
		thread->only_wait = sample->stack;
	thread->weight += (double)sample->weight;
}

void streaming_ranking_accept(struct streaming_ranking *stream, const struct event *event)
{
	struct sample lost;

	switch (event->kind) {
	case EVENT_BEGIN:
		recording_destroy(stream->recording);
		stream->recording = recording_copy(event->begin);
		stream->measure = recording_get_default_measure(event->begin);
		/* The ranking is of sums, and alloc_space is the heap measure that is one. */
		if (event->begin->heap.session_id)
			stream->measure =
				measure_from_type(heap_find_first_type(&event->begin->types));
		break;
	case EVENT_SAMPLE:
		add_sample(stream, &event->sample, 1);
		stream->truncated += stack_status_is_truncated(event->sample.status);
		break;
	case EVENT_LOSS:
		lost = loss_to_sample(stream->profile, &event->loss);
		add_sample(stream, &lost, event->loss.count);
		stream->lost += event->loss.count;
		break;
	case EVENT_CLEAR:
	case EVENT_FINISH:
		streaming_ranking_update(stream);
		break;
	default:
		break;
	}
}
