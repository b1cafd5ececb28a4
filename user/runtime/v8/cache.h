/*
 * The functions and code of one process, for the drain thread. Whatever is missing is requested
 * from an I/O worker. Addresses are reused, so an entry is used only with proof that it is current:
 * a hash that BPF took at the time of the sample, or else a read that came after the sample.
 */
#pragma once

#include "runtime/v8/request.h"
#include "runtime/v8/symbol.h"

struct v8_cache;

/* One frame. */
struct v8_query {
	uint64_t time_ns;
	struct v8_request request; /* its pc is inside the instruction, as in an unwound frame */
	uint32_t identity;	   /* of a SharedFunctionInfo in `request`; else 0 */
	const struct v8_code_fingerprint *fingerprint; /* may be nullptr */
};

/* The pointers may be nullptr, and are valid until the next I/O job completes. */
struct v8_lookup {
	const struct v8_function *function; /* unverified if the request has a closure */
	const struct v8_code *code; /* it may be newer than the sample: check its identity */
	bool is_pending;
};

/* Copies `layout`, and borrows `process`. */
struct v8_cache *v8_cache_create(struct runtime_process *process, const struct v8_layout *layout);
void v8_cache_destroy(struct v8_cache *cache);
/* Empties the cache if it is too large. Call it between samples. */
void v8_cache_trim(struct v8_cache *cache);
struct v8_lookup v8_cache_find(struct v8_cache *cache, const struct v8_query *query);

/*
 * A JSFunction that BPF did not capture may move before it is read. Its frame then has the function
 * of a frame in a nearby sample that runs the same code at the same stack address.
 */
struct v8_frame_key {
	uint64_t code_address; /* of the BytecodeArray, or of the machine code */
	uint32_t fp;
};

/* Stores that `frame` runs the function that v8_cache_find() has just returned for `query`. */
void v8_cache_add_frame(struct v8_cache *cache, const struct v8_query *query,
			struct v8_frame_key frame);
/* Sets only `function`, and `is_pending` while a later sample may still provide it. */
struct v8_lookup v8_cache_find_frame(struct v8_cache *cache, uint64_t time_ns,
				     struct v8_frame_key frame);

/* A position in compiled JavaScript code. */
struct v8_site {
	const struct v8_code *code;
	struct v8_location location;
};

/* Remembers `site` for `address`. The identity and fingerprint in `frame` must match its code. */
void v8_cache_add_site(struct v8_cache *cache, const struct v8_captured_frame *frame,
		       uint64_t address, struct v8_site site);
/* Returns the site that was added with the same address, identity and fingerprint, or nullptr. */
const struct v8_site *v8_cache_find_site(struct v8_cache *cache,
					 const struct v8_captured_frame *frame, uint64_t address,
					 uint64_t time_ns);
