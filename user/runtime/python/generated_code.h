/*
 * Unwinds the code that CPython generates, which need not keep a frame pointer: the trampolines of
 * `-X perf`, which call the evaluation loop, and the JIT's code, which the loop calls.
 */
#pragma once

#include "runtime/python/frames.h"
#include "unwind/frame_unwinder.h"

struct python_generated_unwinder {
	struct frame_unwinder base;
	const struct python_frames *frames;
};

/* Borrows `frames`. Each frame that the result recognizes becomes a PLACEHOLDER_JIT_CODE. */
struct python_generated_unwinder python_generated_unwinder_make(const struct python_frames *frames);
