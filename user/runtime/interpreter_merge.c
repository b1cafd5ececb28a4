#include "runtime/interpreter_merge.h"

void interpreter_stack_deinit(struct interpreter_stack *stack)
{
	vector_deinit(&stack->frames);
	vector_deinit(&stack->segments);
}

void interpreter_stack_clear(struct interpreter_stack *stack)
{
	stack->frames.count = 0;
	stack->segments.count = 0;
	stack->status = STACK_COMPLETE;
}

void interpreter_stack_end_segment(struct interpreter_stack *stack, uint64_t anchor)
{
	vector_push(&stack->segments,
		    (struct interpreter_segment){.end = stack->frames.count, .anchor = anchor});
}

size_t interpreter_find_loop_frame(const struct interpreter_loop *loop,
				   const struct physical_stack *physical, size_t start)
{
	for (size_t i = start; i < physical->count; i++)
		if (physical->frames[i].address - loop->start < loop->size &&
		    interpreter_owns_frame(loop, &physical->frames[i]))
			return i;
	return physical->count;
}

size_t interpreter_find_anchor_frame(const struct physical_stack *physical, uint64_t anchor,
				     size_t start)
{
	const uint64_t *bounds = physical->stack_pointers;

	for (size_t i = start; i + 1 < physical->count; i++)
		if (anchor >= bounds[i] && anchor < bounds[i + 1])
			return i;
	return physical->count;
}

void interpreter_match_segments(const struct interpreter_loop *loop,
				const struct physical_stack *physical,
				struct interpreter_stack *stack)
{
	uint64_t previous_anchor = 0;
	size_t next_index = 0;

	stack->matched_frame_count = 0;
	vector_for_each(segment, &stack->segments) {
		uint64_t anchor = segment->anchor;

		if (segment->end == stack->matched_frame_count)
			continue;
		if (!anchor)
			segment->physical_index =
				interpreter_find_loop_frame(loop, physical, next_index);
		else if (anchor != previous_anchor)
			segment->physical_index =
				interpreter_find_anchor_frame(physical, anchor, next_index);
		else
			segment->physical_index = next_index - 1;
		if (segment->physical_index == physical->count)
			return;
		next_index = segment->physical_index + 1;
		previous_anchor = anchor;
		stack->matched_frame_count = segment->end;
	}
}

/* Returns the index after the last physical frame that has a segment. */
static size_t add_matched_segments(const struct interpreter_loop *loop,
				   const struct interpreter_stack *stack,
				   struct stack_expansion *expansion)
{
	const struct unwound_frame *native_frames = expansion->physical.frames;
	size_t next_index = 0, start = 0;

	vector_for_each(segment, &stack->segments) {
		if (segment->end > stack->matched_frame_count)
			break;
		if (segment->end == start)
			continue;

		const struct unwound_frame *frames = stack->frames.items + start;
		size_t index = segment->physical_index, count = segment->end - start;

		if (!segment->keeps_native_frame &&
		    interpreter_owns_frame(loop, &native_frames[index])) {
			if (loop->has_tail_calls && index > next_index &&
			    interpreter_owns_frame(loop, &native_frames[index - 1]))
				stack_expansion_replace(expansion, index - 1, nullptr, 0);
			stack_expansion_replace(expansion, index, frames, count);
		} else {
			/* Also if the unwinder skipped the loop's frame, which called this one. */
			stack_expansion_insert(expansion, index + 1, frames, count);
		}
		next_index = index + 1;
		start = segment->end;
	}
	return next_index;
}

void interpreter_merge(const struct interpreter_loop *loop, const struct interpreter_stack *stack,
		       struct stack_expansion *expansion)
{
	const struct physical_stack *physical = &expansion->physical;
	size_t unmatched_count = stack->frames.count - stack->matched_frame_count;

	if (!stack->frames.count)
		return;

	size_t next_index = add_matched_segments(loop, stack, expansion);

	if (!unmatched_count) {
		/* Native frames beyond missing interpreter frames would appear to be callers. */
		if (stack->status != STACK_COMPLETE)
			stack_expansion_truncate(expansion, next_index, stack->status);
		return;
	}
	stack_expansion_insert(expansion, physical->count, &stack->gap_frame, 1);
	stack_expansion_insert(expansion, physical->count,
			       stack->frames.items + stack->matched_frame_count, unmatched_count);
	if (physical->status == STACK_COMPLETE)
		stack_expansion_truncate(expansion, physical->count, stack->status);
}
