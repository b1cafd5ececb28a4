#include "render/top/model.h"

#include "base/clock.h"
#include "profile/threads.h"

/* The factor applied to all weights at each frame: a half-life of two frames. */
constexpr double DECAY_FACTOR = 0.7;
constexpr size_t MAX_CALL_COUNT = 1 << 18;
constexpr double MIN_THREAD_SHARE = 1e-6;

void top_model_init(struct top_model *model, struct profile *profile)
{
	*model = (struct top_model){.updated_ns = clock_get_time_ns()};
	streaming_ranking_init(&model->stream, profile);
}

static void free_thread_names(struct top_thread *thread)
{
	free(thread->name);
	free(thread->process_name);
}

void top_model_deinit(struct top_model *model)
{
	streaming_ranking_deinit(&model->stream);
	sums_release(&model->calls);
	vector_for_each(thread, &model->threads)
		free_thread_names(thread);
	vector_deinit(&model->threads);
	vector_deinit(&model->pending_of_thread);
}

void top_model_accept(struct top_model *model, const struct event *event, uint32_t tid)
{
	struct streaming_ranking *stream = &model->stream;
	const struct sample *sample = &event->sample;

	if (event->kind == EVENT_BEGIN)
		model->updated_ns = clock_get_time_ns();
	if (event->kind == EVENT_SAMPLE) {
		if (measure_has_type(stream->measure, sample->type) &&
		    !wait_kind_is_idle(sample->wait))
			*vector_get_or_extend(&model->pending_of_thread, sample->thread) +=
				(double)sample->weight;
		if (tid && profile_get_thread(stream->profile, sample->thread)->tid != tid)
			return;
	}
	streaming_ranking_accept(stream, event);
}

static int compare_tids(const void *left, const void *right)
{
	return COMPARE(((const struct top_thread *)left)->tid,
		       ((const struct top_thread *)right)->tid);
}

static int compare_thread_weights(const void *left, const void *right)
{
	return COMPARE(((const struct top_thread *)right)->weight, ((const struct top_thread *)left)->weight) ?:
		       compare_tids(left, right);
}

static void add_thread_weight(struct top_model *model, struct intern_table *tids, thread_id id)
{
	const struct profile *profile = model->stream.profile;
	const struct thread *thread = profile_get_thread(profile, id);
	const struct process *process = thread_get_process(profile, id);
	struct top_thread *entry = vector_get_or_extend(
		&model->threads, intern_add(tids, &thread->tid, sizeof(thread->tid)) - 1);

	free_thread_names(entry);
	*entry = (struct top_thread){alloc_string(profile_get_string(profile, thread->name)),
				     alloc_string(profile_get_string(profile, process->name)),
				     process->pid, thread->tid,
				     entry->weight + model->pending_of_thread.items[id]};
	model->thread_total += model->pending_of_thread.items[id];
}

static void update_threads(struct top_model *model)
{
	scoped(intern_table) struct intern_table tids = {};

	vector_for_each(thread, &model->threads)
		intern_add(&tids, &thread->tid, sizeof(thread->tid));
	for (thread_id id = 1; id < model->pending_of_thread.count; id++)
		if (model->pending_of_thread.items[id] > 0)
			add_thread_weight(model, &tids, id);
	vector_deinit(&model->pending_of_thread);
	vector_sort(&model->threads, compare_thread_weights);
	while (model->threads.count && model->threads.items[model->threads.count - 1].weight <
					       MAX(MIN_THREAD_SHARE * model->thread_total, 1))
		free_thread_names(&model->threads.items[--model->threads.count]);
}

/* A call counts once for each stack, however often it recurs. */
static void add_calls(struct top_model *model)
{
	struct streaming_ranking *stream = &model->stream;
	scoped(vector) VECTOR(stack_id) last_stack_of_call = {};

	for (stack_id stack = 0; (stack = weights_find_next_stack(&stream->pending, stack));) {
		struct function_list path = functions_resolve_stack(&stream->functions, stack);

		for (size_t i = 1; i < path.count; i++) {
			struct top_call call = {path.ids[i - 1], path.ids[i]};
			uint32_t id = intern_add(&model->calls.keys, &call, sizeof(call));
			stack_id *last_stack = vector_get_or_extend(&last_stack_of_call, id);

			*vector_get_or_extend(&model->calls.of_key, id) +=
				*last_stack == stack ?
					0 :
					weights_get_stack_weight(&stream->pending, stack);
			*last_stack = stack;
		}
	}
}

static void decay_weights(struct top_model *model)
{
	ranking_decay(&model->stream.ranking, DECAY_FACTOR);
	vector_for_each(weight, &model->calls.of_key)
		*weight *= DECAY_FACTOR;
	vector_for_each(thread, &model->threads)
		thread->weight *= DECAY_FACTOR;
	model->thread_total *= DECAY_FACTOR;
	model->elapsed_ns *= DECAY_FACTOR;
}

void top_model_update(struct top_model *model, bool is_new_frame)
{
	struct streaming_ranking *stream = &model->stream;
	uint64_t now_ns = clock_get_time_ns();

	if (is_new_frame)
		decay_weights(model);
	model->elapsed_ns += (double)(now_ns - model->updated_ns);
	model->updated_ns = now_ns;
	model->sample_count = stream->samples;
	model->lost_count = stream->lost;
	model->truncated_count = stream->truncated;
	update_threads(model);
	streaming_ranking_select_threads(stream);
	add_calls(model);
	/* Pruning renumbers the functions. The calls are complete again after a few frames. */
	if (streaming_ranking_update(stream) || model->calls.of_key.count > MAX_CALL_COUNT)
		sums_release(&model->calls);
}

void top_model_discard_pending(struct top_model *model)
{
	model->updated_ns = clock_get_time_ns();
	vector_deinit(&model->pending_of_thread);
	vector_deinit(&model->stream.threads);
	weights_release(&model->stream.pending);
	functions_invalidate_frames(&model->stream.functions);
}

void top_model_reset_functions(struct top_model *model)
{
	ranking_decay(&model->stream.ranking, 0);
	sums_release(&model->calls);
	model->elapsed_ns = 0;
}
