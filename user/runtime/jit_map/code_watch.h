/*
 * A jitdump file that is held back would give an
 * address's samples to other code that was there at some time. So a few bytes at each late frame
 * are read now and then, to see the address being reused.
 */
#pragma once

#include "runtime/jit_map/frames.h"
#include "runtime/jit_map/scan_job.h"

struct watched_code {
	struct deferred_frame *deferred;
	uint64_t address;
	bool was_read;
	uint8_t fingerprint[CODE_FINGERPRINT_SIZE];
};

/* A zero-initialized watch is idle. */
struct code_watch {
	VECTOR(struct watched_code) codes;
	uint64_t started_ns; /* of the last pass */
	uint64_t previous_ns;
};

bool code_watch_should_start(const struct code_watch *watch, const struct jit_frames *frames,
			     uint64_t now);
/* On the drain thread: starts a pass. No frame may be finalized until the pass finishes. */
void code_watch_start(struct code_watch *watch, const struct jit_frames *frames, uint64_t now);
/* On an I/O worker. */
void code_watch_read(struct code_watch *watch, uint32_t tid);
/* On the drain thread: invalidates the names of replaced code, in the files and in `frames`. */
void code_watch_finish(struct code_watch *watch, struct jit_scan_job *scan);
