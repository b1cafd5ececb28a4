/* The owners of JavaScript frames: one for each pair of function name and file. */
#pragma once

#include "runtime/runtime.h"

/* Immutable. The address of its frames is the line, or 0. */
struct v8_symbol {
	struct code_owner owner;
	char text[]; /* the function name and the file, each with a NUL */
};

/* Zeroed, it is empty. For the drain thread. */
struct v8_symbol_table {
	struct intern_table texts;
	VECTOR(struct v8_symbol *) symbols; /* by text */
};

/* The result is valid until the table is cleared. */
struct v8_symbol *v8_symbol_table_add(struct v8_symbol_table *table, const char *function,
				      const char *file);
/* Retires all symbols, and leaves the table empty. */
void v8_symbol_table_clear(struct v8_symbol_table *table, struct runtime_host *host);

/* The addresses of frames that have no function name. Any other address means V8_LABEL_UNKNOWN. */
enum v8_label : uint8_t {
	V8_LABEL_UNKNOWN,
	V8_LABEL_REGEXP,
	V8_LABEL_WASM,
	V8_LABEL_STUB,
	V8_LABEL_COUNT,
};

/* Returns the owner of such frames, which the caller retires. */
struct code_owner *v8_label_owner_create(void);
