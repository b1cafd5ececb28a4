/*
 * Each segment runs in one native call of execute_ex(), which stores nothing at a known offset. So
 * the two lists are paired by position. Their lengths differ by one just before and after a call.
 */
#include "runtime/php/frames.h"
#include "runtime/php/function.h"
#include "runtime/placeholder.h"
#include "unwind/thread_state.h"

static bool is_loop_frame(struct php_stack *stack, const struct physical_stack *physical,
			  size_t index)
{
	const struct unwound_frame *frame = &physical->frames[index];

	if (!interpreter_owns_frame(&stack->loop, frame))
		return false;

	bool is_in_loop = php_code_range_contains(stack->binary->loop, frame->address);

	if (index + 1 == physical->count || !interpreter_owns_frame(&stack->loop, frame + 1))
		return is_in_loop;
	for (size_t i = 0; i < stack->loop_call_site_count; i++)
		if (stack->loop_call_sites[i] == frame[1].address)
			return true;
	if (is_in_loop && stack->loop_call_site_count < PHP_MAX_LOOP_CALL_SITES)
		stack->loop_call_sites[stack->loop_call_site_count++] = frame[1].address;
	return is_in_loop;
}

/* Whether a register or the native frame of the leaf holds `value`. */
static bool is_held_by_leaf(const struct unwind_input *input, const struct physical_stack *physical,
			    uint64_t value)
{
	constexpr uint64_t MAX_FRAME_SIZE = 256;
	struct stack_memory memory = {input->windows, input->window_count, sizeof(value)};
	uint64_t sp = physical->stack_pointers[0], word;
	uint64_t size = physical->count > 1 ? physical->stack_pointers[1] - sp : 0;

	for (size_t i = 0; i < (input->arch == UNWIND_ARM64 ? 31 : 16); i++)
		if (input->registers[i] == value)
			return true;
	for (uint64_t offset = 0; offset < MIN(size, MAX_FRAME_SIZE); offset += sizeof(word))
		if (stack_read_word(&memory, sp + offset, &word) && word == value)
			return true;
	return false;
}

static bool is_entry_frame(const struct php_stack *stack, const struct physical_stack *physical,
			   size_t index, enum php_entry entry)
{
	return index < physical->count &&
	       interpreter_owns_frame(&stack->loop, &physical->frames[index]) &&
	       php_code_range_contains(stack->binary->entries[entry],
				       physical->frames[index].address);
}

/* Whether the innermost segment can be the one that the innermost loop runs. */
static bool has_loop_for_each_segment(const struct php_stack *stack,
				      const struct physical_stack *physical)
{
	const struct interpreter_stack *interpreted = &stack->interpreted;

	if (interpreted->segments.count != stack->loop_indices.count)
		return false;

	const struct php_frame *top = stack->captured.items[interpreted->segments.items[0].end - 1];

	/* zend_execute() runs only files. */
	return !top->names[PHP_NAME_FUNCTION] ||
	       !is_entry_frame(stack, physical, stack->loop_indices.items[0] + 1, PHP_ENTRY_FILE);
}

/*
 * zend_generator_resume() makes the generator current before it links it to its caller. Until then
 * the link is null or that of the previous resumption, which that function does not hold.
 */
static bool has_stale_generator_link(const struct php_stack *stack,
				     const struct unwind_input *input,
				     const struct physical_stack *physical)
{
	const struct interpreter_stack *interpreted = &stack->interpreted;

	if (!is_entry_frame(stack, physical, 0, PHP_ENTRY_GENERATOR) ||
	    !interpreted->segments.count || has_loop_for_each_segment(stack, physical))
		return false;

	size_t caller = interpreted->segments.items[0].end;

	return caller == stack->captured.count ||
	       !is_held_by_leaf(input, physical, stack->captured.items[caller]->address);
}

static bool is_destructor(const struct php_frame *frame, struct section_view section)
{
	static const char NAME[] = "__destruct";
	size_t offset = frame->names[PHP_NAME_FUNCTION];

	return offset + sizeof(NAME) <= section.size &&
	       memcmp((const char *)section.bytes + offset, NAME, sizeof(NAME)) == 0;
}

/* Pairs from the leaf, because the root of one list is missing. Returns the number of pairs. */
static size_t match_from_leaf(struct php_stack *stack)
{
	size_t count = MIN(stack->interpreted.segments.count, stack->loop_indices.count);

	for (size_t i = 0; i < count; i++)
		stack->interpreted.segments.items[i].physical_index = stack->loop_indices.items[i];
	return count;
}

/*
 * A loop outlasts its segment while it frees the variables of its last function. That is the
 * innermost loop, unless it has called a destructor.
 */
static void match_from_root(struct php_stack *stack, struct section_view section)
{
	struct interpreter_segment *segments = stack->interpreted.segments.items;
	size_t loop_count = stack->loop_indices.count;

	for (size_t i = stack->interpreted.segments.count; i--;) {
		if (loop_count > i + 1 &&
		    is_destructor(stack->captured.items[segments[i].end - 1], section))
			loop_count--;
		segments[i].physical_index = stack->loop_indices.items[--loop_count];
	}
}

/* Removes `count` innermost segments, which have no loop. Their frames join the next segment. */
static void remove_inner_segments(struct php_stack *stack, size_t count)
{
	struct interpreter_stack *interpreted = &stack->interpreted;
	struct interpreter_segment *segments = interpreted->segments.items;
	size_t end = segments[0].end;
	/* A function that has not started, or has yielded, is not running. */
	bool is_idle = end == 1 || stack->captured.items[1]->flags & PHP_FRAME_IS_DELEGATOR;
	size_t idle_count = is_idle ? end : 0;

	interpreted->segments.count -= count;
	memmove(segments, segments + count, interpreted->segments.count * sizeof(*segments));
	vector_for_each(segment, &interpreted->segments)
		segment->end -= idle_count;
	interpreted->frames.count -= idle_count;
	stack->captured.count -= idle_count;
	stack->local_frame_count -= idle_count;
	for (size_t i = 0; i < interpreted->frames.count; i++) {
		interpreted->frames.items[i] = interpreted->frames.items[i + idle_count];
		stack->captured.items[i] = stack->captured.items[i + idle_count];
	}
}

/* Sets matched_frame_count. `is_complete` is whether both lists reach the root. */
static void match_segments(struct php_stack *stack, struct section_view section, bool is_complete)
{
	struct interpreter_stack *interpreted = &stack->interpreted;
	size_t count = interpreted->segments.count;

	if (is_complete && count > stack->loop_indices.count) {
		remove_inner_segments(stack, count - stack->loop_indices.count);
		count = interpreted->segments.count;
	}
	if (is_complete)
		match_from_root(stack, section);
	else
		count = match_from_leaf(stack);
	interpreted->matched_frame_count = count ? interpreted->segments.items[count - 1].end : 0;
}

/* Generated code stores its position only before it calls a function, or could throw. */
static void clear_stale_line(struct php_stack *stack, const struct physical_stack *physical)
{
	const struct interpreter_stack *interpreted = &stack->interpreted;
	size_t index = interpreted->matched_frame_count ?
			       interpreted->segments.items[0].physical_index :
			       0;

	if (index && physical->frames[index - 1].owner == stack->placeholders &&
	    interpreted->frames.items[0].owner != stack->placeholders)
		interpreted->frames.items[0].address = 0;
}

/* A fiber's stack is in use just before and after its root frame exists. */
static bool is_at_fiber_boundary(const struct php_stack *stack,
				 const struct physical_stack *physical)
{
	return physical->status == STACK_COMPLETE && !stack->loop_indices.count &&
	       stack->interpreted.segments.count &&
	       stack->captured.items[0]->flags & PHP_FRAME_IS_INTERNAL;
}

void php_stack_merge(struct php_stack *stack, const struct unwind_input *input,
		     struct stack_expansion *expansion)
{
	const struct physical_stack *physical = &expansion->physical;
	struct interpreter_stack *interpreted = &stack->interpreted;

	stack->loop_indices.count = 0;
	for (size_t i = 0; i < physical->count; i++)
		if (is_loop_frame(stack, physical, i))
			vector_push(&stack->loop_indices, i);
	if (!interpreted->frames.count || has_stale_generator_link(stack, input, physical)) {
		if (interpreted->frames.count)
			stack_expansion_truncate(expansion, 1, STACK_RUNTIME_UNREADABLE);
		return;
	}

	if (is_at_fiber_boundary(stack, physical)) {
		interpreted->matched_frame_count = 0;
		interpreted->gap_frame =
			(struct unwound_frame){0, php_function_intern_fiber_root(stack->cache)};
		interpreter_merge(&stack->loop, interpreted, expansion);
		return;
	}

	bool is_in_fiber = stack->local_frame_count < interpreted->frames.count;
	bool is_complete = physical->status == STACK_COMPLETE &&
			   (is_in_fiber || interpreted->status == STACK_COMPLETE);

	match_segments(stack, input->sections[SECTION_PHP], is_complete);
	clear_stale_line(stack, physical);
	for (size_t i = 0; i < physical->count; i++)
		if (physical->frames[i].owner == stack->placeholders)
			stack_expansion_replace(expansion, i, nullptr, 0);
	interpreted->gap_frame =
		(struct unwound_frame){PLACEHOLDER_MISSING_FRAMES, stack->placeholders};
	if (is_complete && is_in_fiber) {
		/* The fiber's root frame takes the place of its resumer's native frames. */
		struct unwound_frame *gap = interpreted->frames.items + stack->local_frame_count;
		size_t caller_count = interpreted->frames.count - stack->local_frame_count - 1;

		interpreted->gap_frame = *gap;
		memmove(interpreted->frames.items + interpreted->matched_frame_count, gap + 1,
			caller_count * sizeof(*gap));
		interpreted->frames.count = interpreted->matched_frame_count + caller_count;
	} else if (is_complete) {
		/* The rest are internal functions that no PHP code called. */
		interpreted->frames.count = interpreted->matched_frame_count;
	}
	interpreter_merge(&stack->loop, interpreted, expansion);
}
