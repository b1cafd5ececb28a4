/* The reads for one frame, on an I/O worker. */
#pragma once

#include "runtime/v8/code.h"

struct v8_request {
	/* A SharedFunctionInfo, or a JSFunction if `is_closure`, or 0. */
	uint64_t function_pointer;
	bool is_closure;
	uint64_t pc; /* 0 if no code is needed */
};

/* Either may be nullptr. The caller owns both. */
struct v8_response {
	struct v8_function *function;
	struct v8_code *code;
};

struct v8_response v8_request_run(const struct v8_request *request, struct v8_heap *heap,
				  struct v8_script_cache *scripts);
