#include "render/top/top.h"

#include "render/top/recent_trace.h"
#include "render/top/terminal.h"
#include "render/weight_format.h"

struct top {
	struct sink sink;
	struct top_options options;
	struct top_state state;
	struct top_terminal *terminal; /* nullptr if frames are appended */
	struct recent_trace recent;    /* only with a terminal */
	struct stack_filter frames;
	bool has_begun;
	bool has_decayed; /* for the next frame */
	uint32_t tid;	  /* state.selection.tid, as of the last update */
};

[[nodiscard]] static struct error *print_frame(struct top *top, const char *separator)
{
	scoped(screen) struct screen screen = screen_make(STDOUT_FILENO);
	struct top_rows rows = {};

	top_draw(&top->state.model, &top->state.selection, &screen, &rows);
	vector_deinit(&rows.ids);
	printf("%s%s", buffer_get_string(&screen.text), separator);
	return fflush(stdout) ? error_from_errno("cannot draw the view") : nullptr;
}

/* Returns the message for the status line. */
static char *save_trace(struct top *top)
{
	uint64_t length_ns = 0;
	struct error *err = recent_trace_save(&top->recent, top->options.trace_path, &length_ns);
	char *message = err ? alloc_string(err->message) :
			      alloc_printf("Saved the last %s to %s",
					   format_weight((double)length_ns, UNIT_NANOSECONDS).text,
					   top->options.trace_path);

	error_destroy(err);
	return message;
}

/* Resolves the pending samples, as is necessary before the profile's tables are cleared. */
static void update_state(struct top *top, bool ends_frame)
{
	struct top_state *state = &top->state;

	pthread_mutex_lock(&state->mutex);
	if (state->selection.is_paused || top->tid != state->selection.tid) {
		top_model_discard_pending(&state->model);
	} else {
		top_model_update(&state->model, !top->has_decayed);
		top->has_decayed = !ends_frame;
	}
	top->tid = state->selection.tid;
	state->has_frame |= ends_frame;
	if (ends_frame && state->is_save_requested) {
		state->is_save_requested = false;
		free(state->message);
		state->message = save_trace(top);
	}
	pthread_mutex_unlock(&state->mutex);
}

[[nodiscard]] static struct error *begin_view(struct top *top, const struct event *event)
{
	pthread_mutex_lock(&top->state.mutex);
	top_model_accept(&top->state.model, event, 0);
	pthread_mutex_unlock(&top->state.mutex);
	if (top->has_begun)
		return nullptr;
	top->has_begun = true;
	return top_terminal_create(&top->state, &top->options, &top->terminal);
}

static struct error *accept_event(struct sink *sink, const struct event *event)
{
	struct top *top = container_of(sink, struct top, sink);
	struct event filtered = *event;

	if (event->kind == EVENT_BEGIN)
		TRY(begin_view(top, event));
	if (top->terminal)
		TRY(recent_trace_accept(&top->recent, event));
	switch (event->kind) {
	case EVENT_SAMPLE:
		if (top->frames.set != FRAMES_ALL)
			stack_filter_apply_to_sample(&top->frames, &filtered.sample);
		[[fallthrough]];
	case EVENT_LOSS:
		top_model_accept(&top->state.model, &filtered, top->tid);
		return nullptr;
	case EVENT_CLEAR:
		update_state(top, false);
		stack_filter_deinit(&top->frames);
		return nullptr;
	case EVENT_FLUSH:
		update_state(top, true);
		if (!top->terminal)
			return print_frame(top, "\n");
		top_terminal_request_redraw(top->terminal);
		return nullptr;
	case EVENT_FINISH:
		if (!top->terminal)
			return nullptr;
		update_state(top, true);
		top_terminal_destroy(TAKE(top->terminal));
		return print_frame(top, "");
	default:
		return nullptr;
	}
}

static void destroy_top(struct sink *sink)
{
	struct top *top = container_of(sink, struct top, sink);

	top_terminal_destroy(top->terminal);
	recent_trace_deinit(&top->recent);
	stack_filter_deinit(&top->frames);
	top_model_deinit(&top->state.model);
	functions_release(&top->state.selection.names);
	buffer_release(&top->state.selection.search);
	free(top->state.message);
	free(top);
}

struct sink *top_create(const struct top_options *options)
{
	struct top *top = NEW(struct top);

	*top = (struct top){.sink = {accept_event, destroy_top, .streams = true},
			    .options = *options,
			    .state.mutex = PTHREAD_MUTEX_INITIALIZER,
			    .recent.profile = options->profile,
			    .frames = {options->profile, options->frames}};
	top_model_init(&top->state.model, options->profile);
	return &top->sink;
}
