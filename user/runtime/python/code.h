/* A code object, built from copies of its parts. Its frames' addresses are bytecode offsets. */
#pragma once

#include "abi/python.h"
#include "base/buffer.h"
#include "runtime/interpreter_cache.h"
#include "runtime/python/line_table.h"

/* Immutable, so the drain and output threads share it. */
struct python_code {
	struct interpreter_code base;
	struct buffer name; /* UTF-8 */
	struct buffer file;
	python_lines lines;
	uint32_t first_line;
	bool is_shim;	    /* internal to the interpreter; tracebacks also omit it */
	bool starts_thread; /* its first argument is a threading.Thread */
};

/*
 * `parts` is indexed by enum python_part; each is a complete object or empty. Returns nullptr if
 * there is no name.
 */
struct python_code *python_code_create(const struct python_layout *layout,
				       const struct reader *parts);
/* Only for a code object that no sample references; otherwise use runtime_host.retire(). */
void python_code_destroy(struct python_code *code);

/* Appends the str object `part` to `out` as UTF-8. Returns false if it is not a compact str. */
bool python_decode_text(const struct python_layout *layout, struct reader part, struct buffer *out);
/* Returns the checksum that BPF computes for `parts`. parts[PYTHON_HEAD] must be complete. */
uint32_t python_code_compute_checksum(const struct python_layout *layout,
				      const struct reader *parts);
/* Returns the bytecode offset of `frame`, which is its address in the code object's owner. */
uint32_t python_code_get_offset(const struct python_layout *layout,
				const struct python_frame *frame);
