/*
 * The CPython-specific part of frame merging: finds the anchors before 3.12, and detects
 * inconsistent frame lists.
 */
#pragma once

#include "runtime/interpreter_merge.h"
#include "runtime/python/cframes.h"

/* Where a list of frames is from. Only the first kind is known to belong to the native stack. */
enum python_list_source : uint8_t {
	PYTHON_CURRENT_INTERPRETER,
	PYTHON_OTHER_INTERPRETER,
	PYTHON_CALLER_OF_LEAF, /* replaces a list of the first kind that was not merged */
};

struct python_stack {
	const struct python_layout *layout;
	struct interpreter_loop loop;
	uint64_t
		anchor_depth; /* from an entry frame to its loop's CFA; 0 until a sample shows it */
	/* Of the current sample: */
	struct interpreter_stack interpreted;
	uint64_t cframe;	/* before 3.12, the head of the list of anchors */
	python_cframes cframes; /* scratch space for that list */
};

void python_stack_release(struct python_stack *stack);

/* Returns false, and changes nothing, if the frames do not fit the native stack. */
bool python_merge_frames(struct python_stack *stack, enum python_list_source source,
			 const struct unwind_input *input, struct stack_expansion *expansion);
