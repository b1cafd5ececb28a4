#include "runtime/php/frames.h"

#include "runtime/php/function.h"
#include "runtime/placeholder.h"

void php_stack_deinit(struct php_stack *stack)
{
	vector_deinit(&stack->captured);
	vector_deinit(&stack->loop_indices);
	interpreter_stack_deinit(&stack->interpreted);
}

const struct php_frame *php_section_get_next_frame(struct section_view section,
						   const struct php_frame *frame)
{
	const uint8_t *start = section.bytes;
	size_t offset = frame ? (size_t)((const uint8_t *)(frame + 1) - start) + frame->names_size :
				sizeof(struct php_sample);

	if (offset + sizeof(*frame) > section.size || offset % alignof(struct php_frame))
		return nullptr;
	return (const struct php_frame *)(start + offset);
}

static const char *get_text(struct section_view section, uint16_t offset)
{
	if (!offset || offset >= section.size)
		return "";

	const char *text = (const char *)section.bytes + offset;

	return memchr(text, '\0', section.size - offset) ? text : "";
}

static struct unwound_frame resolve_frame(struct php_stack *stack, struct section_view section,
					  const struct php_frame *frame, bool is_outermost,
					  uint64_t time_ns)
{
	struct php_names names = {.first_line = frame->first_line,
				  .flags = frame->flags,
				  .is_outermost = is_outermost};
	struct code_owner *owner = nullptr;

	for (size_t i = 0; i < PHP_NAME_COUNT; i++)
		names.texts[i] = get_text(section, frame->names[i]);
	if (frame->flags & PHP_FRAME_IS_FIBER_ROOT)
		return (struct unwound_frame){0, php_function_intern_fiber_root(stack->cache)};
	if (frame->flags & (PHP_FRAME_LACKS_NAME | PHP_FRAME_LACKS_FILE))
		owner = php_function_fetch(stack->cache, frame, is_outermost, time_ns,
					   &stack->is_pending);
	if (!owner && !(frame->flags & PHP_FRAME_LACKS_NAME))
		owner = php_function_intern(stack->cache, &names);
	if (owner)
		return (struct unwound_frame){frame->line, owner};
	stack->has_unnamed_frame = true;
	return (struct unwound_frame){PLACEHOLDER_UNKNOWN_FUNCTION, stack->placeholders};
}

/* Lists the frames of `section` strictly from the leaf to the root. */
static void list_captured_frames(struct php_stack *stack, struct section_view section)
{
	size_t run_start = 0; /* of the latest delegators */
	bool has_reached_running = false;

	stack->captured.count = 0;
	for (const struct php_frame *frame = nullptr;
	     (frame = php_section_get_next_frame(section, frame));) {
		if (!(frame->flags & PHP_FRAME_IS_DELEGATOR)) {
			vector_push(&stack->captured, frame);
			run_start = stack->captured.count;
			has_reached_running = false;
			continue;
		}
		/* A generator that is executing `yield from` already has its delegate. */
		has_reached_running |= run_start && stack->captured.items[run_start - 1]->address ==
							    frame->address;
		if (has_reached_running)
			continue;
		vector_push(&stack->captured, frame);

		const struct php_frame **run = stack->captured.items + run_start;

		for (size_t i = stack->captured.count - 1 - run_start; i; i--)
			run[i] = run[i - 1];
		run[0] = frame;
	}
}

static enum stack_status get_stack_status(enum php_walk_status status)
{
	if (status == PHP_COMPLETE)
		return STACK_COMPLETE;
	return status == PHP_TOO_DEEP ? STACK_FRAME_LIMIT : STACK_RUNTIME_UNREADABLE;
}

/*
 * Ends a segment at each user function that native code called, and its delegators. An internal
 * function has no loop, so it joins the segment of its PHP caller.
 */
static void split_into_segments(struct php_stack *stack)
{
	struct interpreter_stack *interpreted = &stack->interpreted;
	const struct php_frame **frames = stack->captured.items;
	size_t count = 0;
	bool is_top = false, has_open_segment = false;

	while (count < stack->captured.count && !(frames[count]->flags & PHP_FRAME_IS_FIBER_ROOT))
		count++;
	stack->local_frame_count = count;
	for (size_t i = 0; i < count; i++) {
		if (frames[i]->flags & PHP_FRAME_IS_INTERNAL)
			continue;
		is_top |= frames[i]->flags & PHP_FRAME_IS_TOP;
		has_open_segment =
			!is_top || (i + 1 < count && frames[i + 1]->flags & PHP_FRAME_IS_DELEGATOR);
		if (has_open_segment)
			continue;
		vector_push(&interpreted->segments, (struct interpreter_segment){.end = i + 1});
		is_top = false;
	}
	if (has_open_segment)
		vector_push(&interpreted->segments, (struct interpreter_segment){.end = count});
}

void php_stack_parse(struct php_stack *stack, struct section_view section, uint64_t time_ns)
{
	struct interpreter_stack *interpreted = &stack->interpreted;

	interpreter_stack_clear(interpreted);
	stack->is_pending = stack->has_unnamed_frame = false;
	list_captured_frames(stack, section);
	if (section.size)
		interpreted->status =
			get_stack_status(((const struct php_sample *)section.bytes)->status);
	for (size_t i = 0; i < stack->captured.count; i++) {
		bool is_outermost =
			i + 1 == stack->captured.count && interpreted->status == STACK_COMPLETE;

		vector_push(&interpreted->frames,
			    resolve_frame(stack, section, stack->captured.items[i], is_outermost,
					  time_ns));
	}
	split_into_segments(stack);
}
