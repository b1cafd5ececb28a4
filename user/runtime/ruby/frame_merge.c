/*
 * Each native call of vm_exec() runs the control frames from one entry frame up to the next. The
 * two stacks do not change atomically, and they can disagree only at the leaf. So complete stacks
 * are matched from the root.
 */
#include "runtime/ruby/frame_merge.h"

#include "runtime/placeholder.h"
#include "runtime/ruby/code.h"

/* The innermost control frame and native frame that correspond. */
struct alignment {
	size_t frame_index;
	size_t physical_index;
};

void ruby_stack_deinit(struct ruby_stack *stack)
{
	vector_deinit(&stack->frames);
	interpreter_stack_deinit(&stack->merged);
}

static bool is_jit_frame(const struct ruby_stack *stack, const struct unwound_frame *frame)
{
	return frame->owner == stack->placeholders;
}

/* Whether `frame` executes Ruby code directly. */
static bool is_executing_frame(const struct ruby_stack *stack, const struct unwound_frame *frame)
{
	return is_jit_frame(stack, frame) ||
	       (frame->address - stack->core.start < stack->core.size &&
		interpreter_owns_frame(&stack->core, frame));
}

/* While a fiber switch is in progress, the context is already that of the next fiber. */
static bool is_same_fiber(const struct ruby_stack *stack, const struct physical_stack *physical)
{
	return physical->count && stack->tag >= physical->stack_pointers[0] &&
	       (physical->status != STACK_COMPLETE ||
		stack->tag < physical->stack_pointers[physical->count - 1]);
}

/* Returns the number of entry frames minus the number of calls of vm_exec(). */
static ssize_t count_surplus_entries(const struct ruby_stack *stack,
				     const struct physical_stack *physical)
{
	ssize_t surplus = 0;

	vector_for_each(frame, &stack->frames)
		surplus += frame->is_entry;
	for (size_t i = 0;
	     (i = interpreter_find_loop_frame(&stack->loop, physical, i)) < physical->count; i++)
		surplus--;
	return surplus;
}

/*
 * Nothing marks a fiber's first function as a root: its return address is 0. If the walk stopped
 * in the interpreter after every call of vm_exec(), that is the function.
 */
static bool ends_at_fiber_root(const struct ruby_stack *stack,
			       const struct physical_stack *physical)
{
	return physical->status == STACK_NO_MAPPING && stack->status == STACK_COMPLETE &&
	       interpreter_owns_frame(&stack->loop, &physical->frames[physical->count - 1]) &&
	       stack->tag < physical->stack_pointers[physical->count - 1] &&
	       count_surplus_entries(stack, physical) <=
		       (stack->frames.items[0].is_entry && !stack->frames.items[0].logical.address);
}

static bool align_stacks(const struct ruby_stack *stack, const struct physical_stack *physical,
			 struct alignment *out)
{
	const struct ruby_stack_frame *frames = stack->frames.items;
	size_t loop_index = interpreter_find_loop_frame(&stack->loop, physical, 0);

	/* A method that C calls becomes an entry frame only after it has been pushed. */
	*out = (struct alignment){.frame_index = stack->frames.count > 1 &&
						 !frames[0].is_c_function && !frames[0].is_entry &&
						 frames[1].is_c_function};
	if (physical->status != STACK_COMPLETE || stack->status != STACK_COMPLETE) {
		if (loop_index == physical->count)
			return true;
		/* From the leaf, only if vm_exec() is not being entered or left. */
		return loop_index && is_executing_frame(stack, &physical->frames[loop_index - 1]) &&
		       (!frames[0].is_entry || frames[0].logical.address ||
			is_executing_frame(stack, &physical->frames[0]));
	}

	ssize_t surplus = count_surplus_entries(stack, physical);

	if (surplus == 1 && frames[0].is_entry)
		out->frame_index = 1;
	else if (surplus == -1)
		out->physical_index = loop_index + 1;
	else if (surplus)
		return false;
	return true;
}

static void end_segment(struct interpreter_stack *merged, size_t physical_index,
			bool keeps_native_frame)
{
	vector_push(&merged->segments,
		    (struct interpreter_segment){.end = merged->frames.count,
						 .physical_index = physical_index,
						 .keeps_native_frame = keeps_native_frame});
	merged->matched_frame_count = merged->frames.count;
}

/* Removes the frames in [start, end) that the Ruby frames stand for. Returns if one is a JIT's. */
static bool remove_executing_frames(const struct ruby_stack *stack,
				    struct stack_expansion *expansion, size_t start, size_t end)
{
	const struct unwound_frame *frames = expansion->physical.frames;
	bool has_jit_frame = false;

	for (size_t i = start; i < end; i++) {
		has_jit_frame |= is_jit_frame(stack, &frames[i]);
		if (is_executing_frame(stack, &frames[i]))
			stack_expansion_replace(expansion, i, nullptr, 0);
	}
	return has_jit_frame;
}

/*
 * A C function's frame goes above its native frame. If a tail call has removed that, it becomes
 * the leaf of its caller's segment.
 */
static void create_segments(struct ruby_stack *stack, struct alignment alignment,
			    struct stack_expansion *expansion)
{
	struct interpreter_stack *merged = &stack->merged;
	const struct physical_stack *physical = &expansion->physical;
	struct physical_stack callees = *physical; /* of the next vm_exec() */
	size_t next_index = alignment.physical_index;

	callees.count = interpreter_find_loop_frame(&stack->loop, physical, next_index);
	for (size_t i = alignment.frame_index; i < stack->frames.count; i++) {
		const struct ruby_stack_frame *frame = &stack->frames.items[i];
		size_t index = frame->is_c_function ?
				       interpreter_find_loop_frame(&frame->native_range, &callees,
								   next_index) :
				       callees.count;

		vector_push(&merged->frames, frame->logical);
		if (index < callees.count) {
			end_segment(merged, index, true);
			next_index = index + 1;
		} else if (callees.count < physical->count &&
			   (frame->is_entry ||
			    (i + 1 == stack->frames.count && stack->status != STACK_COMPLETE))) {
			bool is_innermost = !merged->segments.count;

			/* Generated code stores the pc only before a call that can observe it. */
			if (remove_executing_frames(stack, expansion, next_index, callees.count) &&
			    is_innermost && !alignment.frame_index && !alignment.physical_index)
				merged->frames.items[stack->is_collecting_garbage].address =
					RUBY_NO_POSITION;
			end_segment(merged, callees.count, false);
			next_index = callees.count + 1;
			callees.count =
				interpreter_find_loop_frame(&stack->loop, physical, next_index);
		}
	}
	/* A thread or fiber can start with a C function. */
	if (merged->matched_frame_count < merged->frames.count &&
	    physical->status == STACK_COMPLETE)
		end_segment(merged, MAX(next_index, 1) - 1, true);
}

bool ruby_stack_merge(struct ruby_stack *stack, struct stack_expansion *expansion)
{
	struct interpreter_stack *merged = &stack->merged;
	struct alignment alignment;

	if (!stack->frames.count || !is_same_fiber(stack, &expansion->physical))
		return false;
	if (ends_at_fiber_root(stack, &expansion->physical))
		stack_expansion_truncate(expansion, expansion->physical.count, STACK_COMPLETE);
	if (!align_stacks(stack, &expansion->physical, &alignment))
		return false;
	interpreter_stack_clear(merged);
	merged->matched_frame_count = 0;
	merged->status = stack->status;
	merged->gap_frame = (struct unwound_frame){PLACEHOLDER_MISSING_FRAMES, stack->placeholders};
	if (stack->is_collecting_garbage)
		vector_push(&merged->frames, (struct unwound_frame){PLACEHOLDER_GARBAGE_COLLECTION,
								    stack->placeholders});
	create_segments(stack, alignment, expansion);
	interpreter_merge(&stack->loop, merged, expansion);
	return true;
}
