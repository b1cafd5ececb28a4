#include "analysis/frame_filter.h"

#include "analysis/names.h"

/* Replaces a stack that has only kernel frames. */
constexpr char KERNEL_MARKER_NAME[] = "[kernel]";

struct frame_filter {
	struct sink sink;
	struct sink *next;
	struct stack_filter stacks;
};

static enum code_role get_frame_role(struct stack_filter *filter, frame_id id)
{
	const struct profile *profile = filter->profile;
	enum code_role *role = vector_get_or_extend(&filter->roles, id);

	if (*role == ROLE_UNKNOWN) {
		const struct frame *frame = profile_get_frame(profile, id);
		string_id path = profile_get_module(profile, frame->module)->path;

		*role = code_role_classify(frame->kind, profile_get_string(profile, frame->name),
					   path_get_file_name(profile_get_string(profile, path)));
	}
	return *role;
}

/* A marker just before the kernel frames stands for missing kernel frames, unless it is the root.
 */
static size_t count_user_frames(struct stack_filter *filter, struct stack stack)
{
	size_t count = stack.depth;

	while (count && get_frame_role(filter, stack.frames[count - 1]) == ROLE_KERNEL)
		count--;
	if (count > 1 && count < stack.depth &&
	    get_frame_role(filter, stack.frames[count - 1]) == ROLE_MARKER)
		count--;
	return count;
}

/*
 * Returns whether `stack` has a language frame. If so, the first `startup_depth` frames end with
 * the runtime's call of the outermost one.
 */
static bool find_runtime_startup(struct stack_filter *filter, struct stack stack,
				 size_t *startup_depth)
{
	for (size_t i = 0; i < stack.depth; i++) {
		enum code_role role = get_frame_role(filter, stack.frames[i]);

		if (role == ROLE_LANGUAGE)
			return true;
		if (role == ROLE_RUNTIME_INTERNAL)
			*startup_depth = i + 1;
	}
	return false;
}

static stack_id add_filtered_stack(struct stack_filter *filter, struct stack stack)
{
	size_t startup_depth = 0;

	stack.depth = count_user_frames(filter, stack);

	bool folds_internals = filter->set == FRAMES_LANGUAGE &&
			       find_runtime_startup(filter, stack, &startup_depth);

	filter->kept_frames.count = 0;
	for (size_t i = 0; i < stack.depth; i++) {
		enum code_role role = get_frame_role(filter, stack.frames[i]);
		bool is_internal = role == ROLE_RUNTIME_INTERNAL ||
				   (role == ROLE_C_LIBRARY && i < startup_depth);

		if (role != ROLE_KERNEL && !(folds_internals && is_internal))
			vector_push(&filter->kept_frames, stack.frames[i]);
	}
	if (!filter->kept_frames.count)
		vector_push(&filter->kept_frames,
			    profile_add_marker(filter->profile, KERNEL_MARKER_NAME));
	return profile_add_stack(filter->profile, filter->kept_frames.items,
				 filter->kept_frames.count);
}

stack_id stack_filter_apply(struct stack_filter *filter, stack_id id)
{
	stack_id *filtered = vector_get_or_extend(&filter->filtered_stacks, id);

	if (id && !*filtered)
		*filtered = add_filtered_stack(filter, profile_get_stack(filter->profile, id));
	return *filtered;
}

void stack_filter_deinit(struct stack_filter *filter)
{
	vector_deinit(&filter->roles);
	vector_deinit(&filter->filtered_stacks);
	vector_deinit(&filter->kept_frames);
}

void stack_filter_apply_to_sample(struct stack_filter *filter, struct sample *sample)
{
	sample->stack = stack_filter_apply(filter, sample->stack);
	if (sample->status == STACK_KERNEL_FRAME_LIMIT)
		sample->status = STACK_COMPLETE;
	if (sample->related) {
		struct related related = *profile_get_related(filter->profile, sample->related);

		related.stack = stack_filter_apply(filter, related.stack);
		sample->related = profile_add_related(filter->profile, &related);
	}
}

static struct error *accept_event(struct sink *sink, const struct event *event)
{
	struct frame_filter *filter = container_of(sink, struct frame_filter, sink);

	if (event->kind == EVENT_CLEAR)
		stack_filter_deinit(&filter->stacks);
	if (event->kind != EVENT_SAMPLE || filter->stacks.set == FRAMES_ALL)
		return sink_send(filter->next, event);

	struct event filtered = *event;

	stack_filter_apply_to_sample(&filter->stacks, &filtered.sample);
	return sink_send(filter->next, &filtered);
}

static void destroy_filter(struct sink *sink)
{
	struct frame_filter *filter = container_of(sink, struct frame_filter, sink);

	stack_filter_deinit(&filter->stacks);
	free(filter);
}

struct sink *frame_filter_create(enum frame_set set, struct profile *profile, struct sink *next)
{
	struct frame_filter *filter = NEW(struct frame_filter);

	*filter = (struct frame_filter){.sink = {accept_event, destroy_filter, next->streams},
					.next = next,
					.stacks = {profile, set}};
	return &filter->sink;
}
