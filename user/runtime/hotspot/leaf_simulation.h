/*
 * Finds the caller of code that is building or removing its frame, by simulating the instructions
 * after the sampled one until the frame is complete or gone.
 */
#pragma once

#include "unwind/walk.h"

struct java_caller {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
};

struct leaf_simulation {
	struct walk *walk;
	const struct registers *registers;
	const uint8_t *code; /* LEAF_CODE_SIZE bytes, from LEAF_CODE_BEFORE before the pc */
	unsigned max_instructions;
	/* If the pc is in a prologue: the bytes to its end, and the size of the complete frame. */
	uint64_t prologue_remainder;
	uint32_t frame_size;
	bool ends_at_frame_pointer; /* copying sp to fp completes the frame */
};

/* Returns false if the instructions do not show the caller. */
[[nodiscard]] bool leaf_simulation_run(const struct leaf_simulation *simulation,
				       struct java_caller *out);
