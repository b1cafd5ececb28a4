#include "runtime/python/frames.h"

#include "runtime/placeholder.h"

static struct python_code_key get_code_key(const struct python_frames *python,
					   const struct python_frame *frame)
{
	uint64_t address = frame->code & ~(uint64_t)PYTHON_TAGS;
	bool is_static = address - python->bias >= python->interpreter.image_start &&
			 address - python->bias < python->interpreter.image_end;

	return (struct python_code_key){address, is_static ? 0 : frame->check, is_static};
}

static void cache_code_copies(struct python_frames *python, struct reader copies)
{
	while (reader_get_remaining(&copies)) {
		const struct python_frame *frame = reader_read_bytes(&copies, sizeof(*frame));
		struct reader parts[PYTHON_PARTS];

		for (int part = 0; part < PYTHON_PARTS; part++) {
			uint64_t size = reader_read_u64(&copies);

			parts[part] = reader_read_slice(&copies, size);
			reader_read_bytes(&copies, -size % 8);
		}
		if (copies.failed)
			return;

		struct python_code_key key = get_code_key(python, frame);

		/* A blocked thread may have resumed while BPF read its code objects. */
		if (reader_get_remaining(&parts[PYTHON_HEAD]) == PYTHON_CODE_HEAD_SIZE &&
		    (key.is_static ||
		     python_code_compute_checksum(&python->interpreter.settings.layout, parts) ==
			     key.check))
			python_cache_add(python->cache, &python->interpreter.settings.layout, &key,
					 parts);
	}
}

/* Appends `frame` to `out` unless it is a shim. Returns its code, or nullptr if that is unknown. */
static const struct python_code *add_frame(struct python_frames *python,
					   const struct python_frame *frame,
					   struct python_expansion_status *status,
					   unwound_frames *out)
{
	struct python_code_key key = get_code_key(python, frame);
	struct python_code *code = python_cache_find(python->cache, &key, &status->is_pending);

	if (!code)
		vector_push(out, (struct unwound_frame){PLACEHOLDER_UNKNOWN_FUNCTION,
							python->placeholders});
	else if (!code->is_shim)
		vector_push(out, (struct unwound_frame){
					 python_code_get_offset(python->stack.layout, frame),
					 &code->base.owner});
	status->has_unnamed_frame |= !code;
	return code;
}

/* Appends a suspended task's frames to `out`, leaf first. Returns their count. */
static size_t add_task_frames(struct python_frames *python, struct reader items,
			      struct python_expansion_status *status, unwound_frames *out)
{
	size_t start = out->count;

	for (struct python_item item; python_read_item(&items, &item) && !item.is_marker;)
		add_frame(python, &item.frame, status, out);
	for (size_t low = start, high = out->count; low + 1 < high; low++, high--) {
		struct unwound_frame frame = out->items[low];

		out->items[low] = out->items[high - 1];
		out->items[high - 1] = frame;
	}
	return out->count - start;
}

static void add_awaiter_frames(struct python_frames *python, struct reader lists,
			       struct python_expansion_status *status)
{
	for (struct python_frame_list list; python_read_frame_list(&lists, &list);)
		if (list.start.marker == PYTHON_AWAITER &&
		    !add_task_frames(python, list.items, status, &python->stack.interpreted.frames))
			return;
}

void python_frames_list_tasks(struct python_frames *python, struct reader items, uint64_t weight,
			      struct suspended_tasks *out)
{
	struct python_expansion_status status = {};

	for (struct python_frame_list list; python_read_frame_list(&items, &list);) {
		if (list.start.marker != PYTHON_SUSPENDED_TASK)
			continue;

		size_t frame_count = add_task_frames(python, list.items, &status, &out->frames);

		/* A task that is running, or has not started, has no frames here. */
		if (frame_count)
			vector_push(&out->tasks, (struct suspended_task){
							 frame_count, weight * list.start.value});
	}
}

/* Sets python->stack from `list`. Returns the code of its outermost frame, or nullptr. */
static const struct python_code *parse_thread_state(struct python_frames *python,
						    struct python_frame_list list,
						    struct reader later_lists,
						    struct python_expansion_status *status)
{
	struct interpreter_stack *stack = &python->stack.interpreted;
	bool has_segment_per_frame = !python->stack.layout->code_bytecode;
	const struct python_code *root = nullptr;

	interpreter_stack_clear(stack);
	python->stack.cframe = list.start.value;
	for (struct python_item item; python_read_item(&list.items, &item);) {
		if (item.is_marker && item.marker == PYTHON_ENTRY_FRAME) {
			interpreter_stack_end_segment(stack, item.value);
		} else if (item.is_marker) {
			stack->status = item.value == PYTHON_TOO_DEEP ? STACK_FRAME_LIMIT :
									STACK_RUNTIME_UNREADABLE;
		} else {
			root = add_frame(python, &item.frame, status, &stack->frames);
			if (item.frame.code & PYTHON_TAG_TASK_ROOT)
				add_awaiter_frames(
					python,
					reader_read_slice(&later_lists,
							  reader_get_remaining(&later_lists)),
					status);
			if (has_segment_per_frame || item.frame.code & PYTHON_TAG_CALLED_FROM_C)
				interpreter_stack_end_segment(stack, 0);
		}
	}
	if (stack->frames.count >
	    (stack->segments.count ? stack->segments.items[stack->segments.count - 1].end : 0))
		interpreter_stack_end_segment(stack, 0);
	return stack->status == STACK_COMPLETE ? root : nullptr;
}

/* A trampoline or JIT code would only repeat the Python frame next to it. */
static void remove_generated_frames(const struct python_frames *python,
				    struct stack_expansion *expansion)
{
	for (size_t i = 0; i < expansion->physical.count; i++)
		if (expansion->physical.frames[i].owner == python->placeholders)
			stack_expansion_replace(expansion, i, nullptr, 0);
}

struct python_expansion_status python_frames_expand(struct python_frames *python,
						    struct python_section section,
						    const struct unwind_input *input,
						    struct stack_expansion *expansion)
{
	struct python_expansion_status status = {};
	struct python_frame_list list;

	cache_code_copies(python, section.code_copies);
	if (!python_read_frame_list(&section.items, &list))
		return status;

	const struct python_code *root = parse_thread_state(python, list, section.items, &status);

	status.has_frames =
		python_merge_frames(&python->stack, PYTHON_CURRENT_INTERPRETER, input, expansion);
	status.has_root = status.has_frames && root;
	status.starts_thread = status.has_root && root->starts_thread;
	while (python_read_frame_list(&section.items, &list)) {
		bool is_caller = list.start.marker == PYTHON_CALLER_STATE;

		/* This only requests the code objects, for python_frames_list_tasks(). */
		if (list.start.marker == PYTHON_SUSPENDED_TASK)
			add_task_frames(python, list.items, &status,
					&python->stack.interpreted.frames);
		if (is_caller ? status.has_frames : list.start.marker != PYTHON_THREAD_STATE)
			continue;
		parse_thread_state(python, list, section.items, &status);
		status.has_frames |= python_merge_frames(&python->stack,
							 is_caller ? PYTHON_CALLER_OF_LEAF :
								     PYTHON_OTHER_INTERPRETER,
							 input, expansion);
	}
	if (status.has_frames)
		remove_generated_frames(python, expansion);
	return status;
}
