/* Reads a function from its SharedFunctionInfo, on an I/O worker. */
#pragma once

#include "runtime/v8/line_table.h"
#include "runtime/v8/script.h"

struct v8_symbol;

/* A reader sets `function` and `file`. The cache replaces both with `symbol`. */
struct v8_name {
	char *function;
	char *file;
	struct v8_symbol *symbol;
};

struct v8_function {
	uint32_t identity; /* from v8_compute_identity() */
	bool is_builtin;   /* it has no script, and the fields below are empty */
	struct v8_name name;
	uint64_t bytecode; /* a tagged pointer, at the time of the read; or 0 */
	uint32_t bytecode_size;
	v8_line_table lines; /* by bytecode offset */
};

/* What v8_function_read_name() finds besides the name. */
struct v8_function_origin {
	uint32_t identity;
	const struct v8_script *script; /* nullptr for a builtin, which gets no name */
};

/* These leave pointers in the heap's log, which the caller must verify. */

[[nodiscard]] bool v8_function_read_name(struct v8_heap *heap, struct v8_script_cache *scripts,
					 const struct v8_object *shared_info,
					 struct v8_function_origin *origin, struct v8_name *out);
/* `shared_info` is a tagged pointer. Returns nullptr on failure. */
struct v8_function *v8_function_read(struct v8_heap *heap, struct v8_script_cache *scripts,
				     uint64_t shared_info);
/* Finds the BytecodeArray in the field at `offset`, or behind a wrapper there. */
[[nodiscard]] bool v8_function_find_bytecode(struct v8_heap *heap, const struct v8_object *parent,
					     size_t offset, struct v8_object *out);
/* Decodes the source position table in the field at `offset`. */
[[nodiscard]] bool v8_function_read_positions(struct v8_heap *heap, const struct v8_object *parent,
					      size_t offset, v8_line_table *out);

void v8_name_deinit(struct v8_name *name);
void v8_function_destroy(struct v8_function *function);
DEFINE_SCOPED(v8_function)
