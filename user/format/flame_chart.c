/* A Perfetto trace with a flame chart: consecutive samples that share a frame become one slice. */
#include "format/format.h"
#include "format/perfetto/writer.h"
#include "profile/calls.h"
#include "profile/measure.h"
#include "profile/threads.h"

/* Samples come at irregular intervals. Beyond this many periods, the thread was not running. */
constexpr uint64_t MAX_GAP_PERIODS = 3;

struct chart_sample {
	uint32_t task_id; /* stable across renames of the thread */
	thread_id thread;
	stack_id stack;
	bool is_wait;
	uint64_t start_ns;
	uint64_t weight;
};

struct open_frame {
	string_id name;
	uint64_t start_ns;
	bool is_confirmed; /* by a second sample or a wait; one CPU sample proves no duration */
};

struct flame_chart {
	struct sink sink;
	struct sink *next;
	struct profile *profile;
	struct measure measure;
	struct intern_table tasks;
	VECTOR(struct chart_sample) samples;
	VECTOR(struct open_frame) open_frames; /* root first */
};

static int compare_samples(const void *left_pointer, const void *right_pointer)
{
	const struct chart_sample *left = left_pointer;
	const struct chart_sample *right = right_pointer;

	return COMPARE(left->task_id, right->task_id) ?: COMPARE(left->start_ns, right->start_ns);
}

/* Each level is inset by 1 ns, so that the order of nested slices does not depend on ties. */
static struct error *close_frames(struct flame_chart *chart, size_t kept_count, thread_id thread,
				  uint64_t end_ns)
{
	while (chart->open_frames.count > kept_count) {
		size_t depth = --chart->open_frames.count;
		const struct open_frame *frame = &chart->open_frames.items[depth];
		uint64_t inset_ns = depth + 1;
		struct timed_call call = {.start_ns = frame->start_ns + inset_ns,
					  .duration_ns = end_ns - frame->start_ns - 2 * inset_ns,
					  .count = 1,
					  .thread = thread,
					  .name = frame->name,
					  .is_estimated = true};

		if (frame->is_confirmed && end_ns > frame->start_ns + 2 * inset_ns)
			TRY(sink_send(chart->next, &(struct event){EVENT_CALL, .call = call}));
	}
	return nullptr;
}

static struct error *add_sample(struct flame_chart *chart, const struct chart_sample *sample)
{
	struct stack stack = profile_get_stack(chart->profile, sample->stack);
	size_t depth = 0;

	for (size_t i = 0; i < stack.depth; i++) {
		struct calls calls = frame_get_calls(chart->profile, stack.frames[i]);

		for (size_t j = 0; j < calls.count; j++, depth++) {
			string_id name = calls_get(&calls, j).name;

			if (depth < chart->open_frames.count &&
			    chart->open_frames.items[depth].name == name) {
				chart->open_frames.items[depth].is_confirmed = true;
				continue;
			}
			TRY(close_frames(chart, depth, sample->thread, sample->start_ns));
			vector_push(&chart->open_frames,
				    (struct open_frame){name, sample->start_ns, sample->is_wait});
		}
	}
	return close_frames(chart, depth, sample->thread, sample->start_ns);
}

static struct error *send_chart(struct flame_chart *chart)
{
	vector_sort(&chart->samples, compare_samples);
	for (size_t i = 0; i < chart->samples.count; i++) {
		const struct chart_sample *sample = &chart->samples.items[i];
		const struct chart_sample *next = sample + 1;
		uint64_t end_ns = sample->start_ns + sample->weight;

		TRY(add_sample(chart, sample));
		if (i + 1 == chart->samples.count || next->task_id != sample->task_id ||
		    next->start_ns > end_ns + MAX_GAP_PERIODS * MIN(sample->weight, next->weight))
			TRY(close_frames(chart, 0, sample->thread, end_ns));
	}
	chart->samples.count = 0;
	return nullptr;
}

static struct error *accept_event(struct sink *sink, const struct event *event)
{
	struct flame_chart *chart = container_of(sink, struct flame_chart, sink);
	const struct sample *sample = &event->sample;

	if (event->kind == EVENT_BEGIN) {
		if (!recording_has_cpu_time(event->begin))
			return error_create(EINVAL,
					    "a flame chart needs samples of CPU time, got %s",
					    recording_get_subject(event->begin));
		chart->measure = recording_match_measure(event->begin, WALL_TYPE_NAME);
	} else if (event->kind == EVENT_SAMPLE && measure_has_type(chart->measure, sample->type)) {
		struct task_key task = thread_get_task_key(chart->profile, sample->thread);

		vector_push(&chart->samples,
			    (struct chart_sample){intern_add(&chart->tasks, &task, sizeof(task)),
						  sample->thread, sample->stack,
						  sample->wait != WAIT_NONE, sample->time_ns,
						  sample->weight});
	} else if (event->kind == EVENT_END) {
		TRY(send_chart(chart));
	}
	return sink_send(chart->next, event);
}

static void destroy_chart(struct sink *sink)
{
	struct flame_chart *chart = container_of(sink, struct flame_chart, sink);

	sink_destroy(chart->next);
	intern_table_release(&chart->tasks);
	vector_deinit(&chart->samples);
	vector_deinit(&chart->open_frames);
	free(chart);
}

static struct sink *create_chart(const struct format_options *options)
{
	struct flame_chart *chart = NEW(struct flame_chart);

	*chart = (struct flame_chart){{accept_event, destroy_chart},
				      perfetto_format.create_sink(options),
				      options->profile};
	return &chart->sink;
}

static const struct format flame_chart_format = {
	.name = "perfetto-flame-chart",
	.open_hint = "with unspool report, or at https://ui.perfetto.dev",
	.is_binary = true,
	.create_sink = create_chart,
};
REGISTER(format, flame_chart_format);
