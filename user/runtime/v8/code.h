/* Finds and reads the Code object that contains a pc, on an I/O worker. */
#pragma once

#include "runtime/v8/function.h"

enum v8_code_kind : uint8_t {
	V8_CODE_JAVASCRIPT, /* of Sparkplug, Maglev or TurboFan */
	V8_CODE_REGEXP,
	V8_CODE_STUB, /* includes the interpreter's copies for --interpreted-frames-native-stack */
};

struct v8_inlining {
	uint32_t name_index;
	struct v8_location call_site; /* its inlining_id is lower than this one's */
};

struct v8_code {
	uint64_t start;
	uint32_t size;
	enum v8_code_kind kind;
	/* Set by the cache: the code is known to have been at `start` between these times. */
	uint64_t first_seen_ns;
	uint64_t read_time_ns;
	/* The instructions, with V8_CODE_CONTEXT_SIZE more bytes at each end. */
	uint8_t *bytes;
	/* The rest is for V8_CODE_JAVASCRIPT. */
	uint32_t identity;		      /* of the outermost function */
	VECTOR(struct v8_name) names;	      /* the first is that function's */
	VECTOR(struct v8_inlining) inlinings; /* by inlining id; the first is that function's */
	v8_line_table lines;		      /* each inlining id is in range */
};

/*
 * Returns nullptr on failure. Baseline code does not refer to its function, so it is read only if
 * it was compiled from `function`, which may be nullptr. The caller must verify the heap's log.
 */
struct v8_code *v8_code_read(struct v8_heap *heap, struct v8_script_cache *scripts, uint64_t pc,
			     const struct v8_function *function);
void v8_code_destroy(struct v8_code *code);
DEFINE_SCOPED(v8_code)

/* Whether `fingerprint`, taken at `address` or the byte after it, is of this code. */
bool v8_code_matches(const struct v8_code *code, uint64_t address,
		     struct v8_code_fingerprint fingerprint);
size_t v8_code_get_memory_size(const struct v8_code *code);
