/* Turns the frames that BPF read into logical frames, and merges them with the native stack. */
#pragma once

#include "runtime/python/code_cache.h"
#include "runtime/python/frame_list.h"
#include "runtime/python/frame_merge.h"
#include "runtime/python/interpreter.h"

/* One for each process. */
struct python_frames {
	struct python_interpreter interpreter;
	uint64_t bias;
	struct interpreter_cache *cache;
	struct code_owner *placeholders; /* its addresses are enum placeholder */
	struct python_stack stack;
};

struct python_expansion_status {
	bool is_pending; /* a code object is being read */
	bool has_unnamed_frame;
	bool has_frames;
	bool has_root;	    /* the thread's outermost frame was read */
	bool starts_thread; /* that frame is the one that threading starts a thread with */
};

/* Appends the suspended tasks in `items`. `weight` is the time that they were suspended for. */
void python_frames_list_tasks(struct python_frames *frames, struct reader items, uint64_t weight,
			      struct suspended_tasks *out);
struct python_expansion_status python_frames_expand(struct python_frames *frames,
						    struct python_section section,
						    const struct unwind_input *input,
						    struct stack_expansion *expansion);
