#include "analysis/time_window.h"

/* A time at which the number of inputs that are sampling changes by `step`. */
struct edge {
	uint64_t realtime_ns;
	int step;
};

struct window {
	struct sink sink;
	struct sink *next;
	struct coverage *coverage;
	struct time_spec from;
	struct time_spec to;
	struct period recorded; /* zero until it is known */
	struct period requested;
	VECTOR(struct edge) edges;
	/* State of the current input: */
	struct recording *input;
	struct period input_period; /* in the input's clock domain */
	bool is_begin_sent;
};

static uint64_t clamp_value(uint64_t value, uint64_t minimum, uint64_t maximum)
{
	return MAX(MIN(value, maximum), minimum);
}

static uint64_t convert_to_realtime(const struct recording *input, uint64_t time_ns)
{
	return input->start_realtime_ns + (time_ns - input->start_ns);
}

static uint64_t convert_to_input_time(const struct recording *input, uint64_t realtime_ns)
{
	__int128 time_ns = (__int128)realtime_ns - input->start_realtime_ns + input->start_ns;

	return (uint64_t)MAX(MIN(time_ns, (__int128)UINT64_MAX), 0);
}

static bool is_unbounded(const struct window *window)
{
	return window->from.kind == TIME_SPEC_NONE && window->to.kind == TIME_SPEC_NONE;
}

/* Sends the input's EVENT_BEGIN, which is deferred until the input overlaps the period. */
static struct error *send_begin(struct window *window)
{
	if (window->is_begin_sent)
		return nullptr;
	window->is_begin_sent = true;
	return sink_send(window->next, &(struct event){EVENT_BEGIN, .begin = window->input});
}

static struct error *forward_event(struct window *window, const struct event *event)
{
	TRY(send_begin(window));
	return sink_send(window->next, event);
}

static struct error *begin_input(struct window *window, const struct recording *begin)
{
	struct recording *input = recording_copy(begin);

	recording_destroy(window->input);
	window->input = input;
	window->is_begin_sent = false;
	if (!window->recorded.to_ns)
		window->recorded =
			(struct period){input->start_realtime_ns, input->start_realtime_ns};
	window->requested = time_spec_resolve_period(window->from, window->to, window->recorded);

	window->input_period.from_ns =
		window->requested.from_ns ?
			convert_to_input_time(input, window->requested.from_ns) :
			0;
	window->input_period.to_ns = convert_to_input_time(input, window->requested.to_ns);

	uint64_t skipped_ns = MAX(window->input_period.from_ns, input->start_ns) - input->start_ns;

	input->start_ns += skipped_ns;
	input->start_realtime_ns += skipped_ns;
	input->start_monotonic_ns += skipped_ns;
	return is_unbounded(window) ? send_begin(window) : nullptr;
}

static void add_edges(struct window *window, uint64_t start_ns, uint64_t end_ns, int step)
{
	vector_push(&window->edges,
		    (struct edge){convert_to_realtime(window->input, start_ns), step});
	vector_push(&window->edges,
		    (struct edge){convert_to_realtime(window->input, end_ns), -step});
}

static struct error *pause_input(struct window *window, struct pause pause)
{
	pause.start_ns = MAX(pause.start_ns, window->input->start_ns);
	pause.end_ns = MIN(pause.end_ns, window->input_period.to_ns);
	if (pause.end_ns <= pause.start_ns)
		return nullptr;
	add_edges(window, pause.start_ns, pause.end_ns, -1);
	return forward_event(window, &(struct event){EVENT_PAUSE, .pause = pause});
}

static struct error *end_input(struct window *window, uint64_t end_ns)
{
	uint64_t start_ns = window->input->start_ns;

	end_ns = clamp_value(end_ns, start_ns, window->input_period.to_ns);
	if (end_ns == start_ns && !window->is_begin_sent)
		return nullptr;
	add_edges(window, start_ns, end_ns, 1);
	return forward_event(window, &(struct event){EVENT_END, .end_ns = end_ns});
}

static int compare_edges(const void *left, const void *right)
{
	return COMPARE(((const struct edge *)left)->realtime_ns,
		       ((const struct edge *)right)->realtime_ns);
}

static struct error *finish_window(struct window *window)
{
	struct coverage *coverage = window->coverage;
	struct edge *edges = window->edges.items;
	bool has_from = window->from.kind != TIME_SPEC_NONE;
	bool has_to = window->to.kind != TIME_SPEC_NONE;
	long sampling_count = 0;

	window->requested = time_spec_resolve_period(window->from, window->to, window->recorded);
	if (window->requested.to_ns <= window->requested.from_ns)
		return error_create(EINVAL,
				    "--to must be later than --from, got --from %s and --to %s",
				    time_format_local(window->requested.from_ns).text,
				    time_format_local(window->requested.to_ns).text);
	if (!edges)
		return error_create(ENOENT, "nothing was recorded%s%s%s%s; recording began at %s",
				    has_from ? " from " : "",
				    has_from ? time_format_local(window->requested.from_ns).text :
					       "",
				    has_to ? " up to " : " on",
				    has_to ? time_format_local(window->requested.to_ns).text : "",
				    time_format_local(window->recorded.from_ns).text);
	vector_sort(&window->edges, compare_edges);
	for (size_t i = 0; i + 1 < window->edges.count; i++) {
		sampling_count += edges[i].step;
		if (sampling_count > 0)
			coverage->seen_ns += edges[i + 1].realtime_ns - edges[i].realtime_ns;
	}
	coverage->period = (struct period){
		has_from ? window->requested.from_ns : edges[0].realtime_ns,
		has_to ? window->requested.to_ns : edges[window->edges.count - 1].realtime_ns,
	};
	return sink_signal(window->next, EVENT_FINISH);
}

static struct error *forward_if_inside(struct window *window, const struct event *event,
				       uint64_t time_ns)
{
	bool inside =
		time_ns >= window->input_period.from_ns && time_ns < window->input_period.to_ns;

	return inside ? forward_event(window, event) : nullptr;
}

static struct error *forward_interval(struct window *window, struct event event)
{
	struct sample *sample = &event.sample;
	uint64_t end_ns = MIN(sample->time_ns + sample->weight, window->input_period.to_ns);

	sample->time_ns = MAX(sample->time_ns, window->input_period.from_ns);
	if (end_ns < sample->time_ns || (end_ns == sample->time_ns && sample->weight))
		return nullptr;
	if (sample->weight != end_ns - sample->time_ns)
		sample->wait_flags &= ~WAIT_IS_EXACT;
	sample->weight = end_ns - sample->time_ns;
	return forward_event(window, &event);
}

static struct error *window_accept(struct sink *sink, const struct event *event)
{
	struct window *window = container_of(sink, struct window, sink);

	switch (event->kind) {
	case EVENT_BEGIN:
		return begin_input(window, event->begin);
	case EVENT_SAMPLE:
		/* A file after the period lists earlier heap blocks as they are at its start. */
		if (event->sample.block.id && window->input->start_ns >= window->input_period.to_ns)
			return nullptr;
		if (sample_is_interval(window->input, &event->sample))
			return forward_interval(window, *event);
		return forward_if_inside(window, event, event->sample.time_ns);
	case EVENT_LOSS:
		return forward_if_inside(window, event, event->loss.time_ns);
	case EVENT_CALL:
		/* A call that overlaps the period keeps its full duration. */
		return forward_if_inside(window, event,
					 clamp_value(window->input_period.from_ns,
						     event->call.start_ns,
						     timed_call_get_end(&event->call)));
	case EVENT_EXIT:
		return forward_if_inside(window, event, event->exit.time_ns);
	case EVENT_SYSTEM:
		return forward_if_inside(window, event, event->system.time_ns);
	case EVENT_HEAP:
		return forward_if_inside(window, event, event->heap.time_ns);
	case EVENT_PAUSE:
		return pause_input(window, event->pause);
	case EVENT_END:
		return end_input(window, event->end_ns);
	case EVENT_FINISH:
		return finish_window(window);
	default:
		return window->is_begin_sent ? sink_send(window->next, event) : nullptr;
	}
}

static void window_destroy(struct sink *sink)
{
	struct window *window = container_of(sink, struct window, sink);

	recording_destroy(window->input);
	vector_deinit(&window->edges);
	free(window);
}

struct sink *window_create(struct time_spec from, struct time_spec to, struct period recorded,
			   struct sink *next, struct coverage *coverage)
{
	struct window *window = NEW(struct window);

	*window = (struct window){
		.sink = {window_accept, window_destroy},
		.next = next,
		.coverage = coverage,
		.from = from,
		.to = to,
		.recorded = recorded,
	};
	/* EVENT_CLEAR cannot be forwarded while EVENT_BEGIN is deferred. */
	window->sink.streams = next->streams && is_unbounded(window);
	return &window->sink;
}
