/* Unwinds the native frame of YJIT's code, which has no frame pointer on x86-64. */
#pragma once

#include "runtime/ruby/frame_merge.h"
#include "unwind/frame_unwinder.h"

struct ruby_jit_unwinder {
	struct frame_unwinder unwinder;
	const struct ruby_stack *stack; /* for the interpreter's file, and the frames' owner */
};

void ruby_jit_unwinder_init(struct ruby_jit_unwinder *unwinder, const struct ruby_stack *stack);
