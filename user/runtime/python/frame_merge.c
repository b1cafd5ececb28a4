#include "runtime/python/frame_merge.h"

void python_stack_release(struct python_stack *stack)
{
	interpreter_stack_deinit(&stack->interpreted);
	vector_deinit(&stack->cframes);
}

/* Keeps only cframes inside interpreter frames: greenlet starts each stack with an extra cframe. */
static void filter_cframes(struct python_stack *stack, const struct physical_stack *physical)
{
	size_t next_index = 0;
	size_t kept_count = 0;

	vector_for_each(cframe, &stack->cframes) {
		size_t index = interpreter_find_anchor_frame(physical, *cframe, next_index);

		if (index == physical->count)
			break;
		if (interpreter_owns_frame(&stack->loop, &physical->frames[index]))
			stack->cframes.items[kept_count++] = *cframe;
		next_index = index + 1;
	}
	stack->cframes.count = kept_count;
}

/*
 * The lists of frames and cframes do not change atomically, and a generator's throw() adds frames
 * without a cframe. Both happen near the leaf, so complete lists are matched from the root.
 */
static void set_cframe_anchors(struct python_stack *stack, const struct unwind_input *input,
			       const struct physical_stack *physical)
{
	struct interpreter_segment *segments = stack->interpreted.segments.items;
	size_t segment_count = stack->interpreted.segments.count;
	python_cframes *cframes = &stack->cframes;
	ssize_t shift = 0;

	cframes->count = 0;
	python_cframes_list(stack->layout, input, stack->cframe, physical->count, cframes);
	filter_cframes(stack, physical);
	if (stack->interpreted.status == STACK_COMPLETE && physical->status == STACK_COMPLETE)
		shift = (ssize_t)cframes->count - (ssize_t)segment_count;
	for (size_t i = 0; i < segment_count; i++) {
		size_t index = MAX((ssize_t)i + shift, 0);

		segments[i].anchor = index < cframes->count ? cframes->items[index] : 0;
	}
	/* A loop that is being entered or left can have its frame, but no cframe in the list. */
	if (shift < 0 && cframes->count &&
	    interpreter_find_loop_frame(&stack->loop, physical, 0) <
		    interpreter_find_anchor_frame(physical, cframes->items[0], 0))
		segments[0].anchor = 0;
}

/*
 * On entry, the loop links its frame in with several stores, in the order that the compiler chose.
 * Between them, the list can lead to frames that have returned, or show the new frame as part of
 * its caller's segment.
 */
static bool is_partially_linked(const struct python_stack *stack,
				const struct physical_stack *physical)
{
	const struct interpreter_stack *interpreted = &stack->interpreted;

	if (!physical->count || !interpreter_owns_frame(&stack->loop, &physical->frames[0]) ||
	    physical->frames[0].address - stack->loop.start >= PYTHON_PROLOGUE_SIZE)
		return false;
	if (interpreted->status != STACK_COMPLETE ||
	    interpreted->matched_frame_count < interpreted->frames.count)
		return true;
	/* In 3.11 and 3.12 the list starts at the cframe, so the first segment must be that loop's.
	 */
	return !stack->layout->thread_frame &&
	       interpreter_find_anchor_frame(physical, stack->cframe, 0) !=
		       interpreter_find_anchor_frame(physical,
						     interpreted->segments.items[0].anchor, 0);
}

static bool is_consistent(const struct python_stack *stack, enum python_list_source source,
			  const struct physical_stack *physical)
{
	const struct interpreter_stack *interpreted = &stack->interpreted;
	const struct interpreter_segment *first = interpreted->segments.items;

	if (source == PYTHON_CURRENT_INTERPRETER)
		return !is_partially_linked(stack, physical);
	if (interpreted->matched_frame_count < interpreted->frames.count)
		return false;
	while (!first->end)
		first++;
	if (!first->anchor || source == PYTHON_OTHER_INTERPRETER)
		return first->anchor;
	/* The link to the caller may be stale too, so it must lead to the next loop. */
	return interpreted->status == STACK_COMPLETE && first->physical_index &&
	       first->physical_index <= interpreter_find_loop_frame(&stack->loop, physical, 1);
}

/* A frame outside the loop's symbol may belong to another function, so it is not measured. */
static void update_anchor_depth(struct python_stack *stack, const struct physical_stack *physical)
{
	const struct interpreter_segment *segment = stack->interpreted.segments.items;

	if (!segment->end || segment->end > stack->interpreted.matched_frame_count ||
	    !segment->anchor)
		return;

	size_t index = segment->physical_index;

	if (interpreter_find_loop_frame(&stack->loop, physical, index) == index)
		stack->anchor_depth = physical->stack_pointers[index + 1] - segment->anchor;
}

bool python_merge_frames(struct python_stack *stack, enum python_list_source source,
			 const struct unwind_input *input, struct stack_expansion *expansion)
{
	const struct physical_stack *physical = &expansion->physical;

	if (!stack->interpreted.frames.count)
		return false;
	if (stack->layout->cframe_previous)
		set_cframe_anchors(stack, input, physical);
	interpreter_match_segments(&stack->loop, physical, &stack->interpreted);
	if (!is_consistent(stack, source, physical))
		return false;
	if (stack->layout->frame_owner)
		update_anchor_depth(stack, physical);
	interpreter_merge(&stack->loop, &stack->interpreted, expansion);
	return true;
}
