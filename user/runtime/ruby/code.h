/* A method, block or other compiled unit. The address of its frames is ruby_frame.position. */
#pragma once

#include "runtime/interpreter_cache.h"
#include "runtime/interpreter_merge.h"
#include "runtime/ruby/heap.h"

/* The address of a frame whose pc is not up to date. It has no line. */
constexpr uint64_t RUBY_NO_POSITION = UINT32_MAX;

struct ruby_code_key {
	uint64_t iseq; /* 0 for a C function */
	uint64_t method;
	uint32_t checksum;
	uint32_t has_method_name;
};

struct ruby_code {
	struct interpreter_code base;
	struct buffer name;
	struct buffer file;
	uint64_t instruction_count; /* in words */
	struct buffer line_entries;
	struct buffer line_index;
	uint64_t c_function; /* its address in the process, or 0 */
	/* The drain thread sets this when it has found `c_function` in a file. */
	struct interpreter_loop c_function_range;
};

/* Returns an incomplete code object, without a class or lines, or nullptr if there is no label. */
struct interpreter_code *ruby_code_create_from_names(const struct ruby_names *names);

/* For an interpreter_cache whose context is a struct ruby_globals. */
extern const struct interpreter_cache_type ruby_cache_type;
