/*
 * Creates the frames of one process's generated code, on the drain thread. A frame's name is final
 * or provisional. A frame with a provisional name is deferred: it has a number in a per-process
 * module, and the sink receives name updates under that number.
 */
#pragma once

#include "profile/calls.h"
#include "runtime/jit_map/code_table.h"
#include "runtime/runtime.h"

enum { CODE_FINGERPRINT_SIZE = 32, MAX_DEFERRED_FRAMES = 1 << 17 };

struct deferred_frame {
	uint64_t address;
	struct time_span used;
	uint32_t number;
	bool is_open;	      /* further samples at the address get this frame */
	bool has_fingerprint; /* see code_watch.h */
	uint64_t name_hash;   /* of the name last sent to the sink; 0 for no name */
	struct unwound_frame frame;
	struct deferred_frame *prev, *next;
	UT_hash_handle hh;
};

struct jit_frames {
	struct runtime_host *host;
	uint64_t identity;
	struct frame_store *store;
	struct deferred_frame *deferred; /* frames whose names may still change, oldest first */
	struct deferred_frame *open_by_address;
	size_t deferred_count;
	uint32_t last_number;
	struct name_updates *updates;
};

/* Call only between samples. Returns true if all previously created frames were invalidated. */
bool jit_frames_bound_memory(struct jit_frames *frames);
struct unwound_frame jit_frames_make_final(struct jit_frames *frames, const struct code_name *name);
/* Returns the open frame at `address`, extending its `used` span to `time_ns`; or nullptr. */
struct deferred_frame *jit_frames_reuse(struct jit_frames *frames, uint64_t address,
					uint64_t time_ns);
/* `address` must not already have an open frame. */
struct unwound_frame jit_frames_open(struct jit_frames *frames, uint64_t address, uint64_t time_ns,
				     const struct code_name *name);
void jit_frames_rename(struct jit_frames *frames, struct deferred_frame *deferred,
		       const struct code_name *name);
void jit_frames_close(struct jit_frames *frames, struct deferred_frame *deferred);
void jit_frames_close_all(struct jit_frames *frames);
/* Frees `deferred`, which makes its current name final. */
void jit_frames_finalize(struct jit_frames *frames, struct deferred_frame *deferred);
/* Queues the name updates after the samples that are already queued. */
void jit_frames_flush_updates(struct jit_frames *frames);
void jit_frames_deinit(struct jit_frames *frames);
