/*
 * Unwinds the code that opcache generates. It has no frame of its own: execute_ex() jumps to it,
 * and it jumps back. So it is unwound as a callee of that function's body.
 */
#pragma once

#include "runtime/php/binary.h"
#include "runtime/runtime.h"
#include "unwind/frame_unwinder.h"

struct php_jit_unwinder {
	struct frame_unwinder unwinder;
	const struct live_process *process;
	const struct php_binary *binary; /* zero until the interpreter is attached */
	uint64_t bias;
	struct code_owner *placeholders; /* becomes the owner of each frame in generated code */

	bool has_searched_mappings;
	uint64_t buffer_address; /* an address in opcache's code buffer; 0 until one is known */
	/* An address in the body of execute_ex(), or 0 until it is needed, and the rules there. */
	uint64_t body_pc;
	struct row body_row;
};

/* Borrows all pointers. Set `bias` when the interpreter is attached. */
void php_jit_unwinder_init(struct php_jit_unwinder *unwinder, const struct php_binary *binary,
			   const struct live_process *process, struct code_owner *placeholders);
