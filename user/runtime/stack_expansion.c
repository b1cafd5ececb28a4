#include "runtime/stack_expansion.h"

void stack_expansion_deinit(struct stack_expansion *expansion)
{
	vector_deinit(&expansion->edits);
	vector_deinit(&expansion->added_frames);
}

void stack_expansion_begin(struct stack_expansion *expansion, struct physical_stack physical)
{
	expansion->physical = physical;
	expansion->edits.count = 0;
	expansion->added_frames.count = 0;
	expansion->needs_sorting = false;
}

static inline void append_frames(unwound_frames *out, const struct unwound_frame *frames,
				 size_t start, size_t end)
{
	if (start >= end)
		return;
	vector_reserve(out, out->count + end - start);
	/* Most edits have one frame, and this spares them a call. */
	if (end - start == 1)
		out->items[out->count] = frames[start];
	else
		memcpy(out->items + out->count, frames + start, (end - start) * sizeof(*frames));
	out->count += end - start;
}

static void add_edit(struct stack_expansion *expansion, size_t position,
		     const struct unwound_frame *frames, size_t count)
{
	size_t edit_count = expansion->edits.count;

	if (edit_count && position < expansion->edits.items[edit_count - 1].position)
		expansion->needs_sorting = true;
	vector_push(&expansion->edits,
		    (struct stack_edit){position, expansion->added_frames.count, count});
	append_frames(&expansion->added_frames, frames, 0, count);
}

void stack_expansion_replace(struct stack_expansion *expansion, size_t index,
			     const struct unwound_frame *frames, size_t count)
{
	add_edit(expansion, 2 * index + 1, frames, count);
}

void stack_expansion_insert(struct stack_expansion *expansion, size_t index,
			    const struct unwound_frame *frames, size_t count)
{
	add_edit(expansion, 2 * index, frames, count);
}

void stack_expansion_truncate(struct stack_expansion *expansion, size_t count,
			      enum stack_status status)
{
	expansion->physical.count = MIN(expansion->physical.count, count);
	expansion->physical.status = status;
}

static int compare_edits(const void *left_pointer, const void *right_pointer)
{
	const struct stack_edit *left = left_pointer, *right = right_pointer;

	return COMPARE(left->position, right->position) ?: COMPARE(left->start, right->start);
}

void stack_expansion_finish(struct stack_expansion *expansion, unwound_frames *out)
{
	const struct physical_stack *physical = &expansion->physical;
	size_t next_index = 0;

	out->count = 0;
	if (expansion->needs_sorting)
		vector_sort(&expansion->edits, compare_edits);
	vector_for_each(edit, &expansion->edits) {
		if (edit->position > 2 * physical->count)
			break;
		append_frames(out, physical->frames, next_index, edit->position / 2);
		append_frames(out, expansion->added_frames.items, edit->start,
			      edit->start + edit->count);
		next_index = (edit->position + 1) / 2;
	}
	append_frames(out, physical->frames, next_index, physical->count);
}
