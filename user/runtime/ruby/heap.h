/* Reads strings, symbols and class names from a Ruby process. For an I/O worker. */
#pragma once

#include "process/remote_memory.h"
#include "runtime/ruby/interpreter.h"

typedef struct remote_reader ruby_remote;
#define RUBY_FUNCTION static inline
#define clamp_to_limit MIN

static inline void ruby_read_remote(ruby_remote *remote, void *out, size_t size, uint64_t address)
{
	if (!remote_reader_read(remote, address, size, out))
		memset(out, 0, size);
}

#include "abi/ruby_objects.h"

/* Addresses in the process. */
struct ruby_globals {
	const struct ruby_version *version;
	uint64_t vm;
	uint64_t symbol_table; /* of the variable that points to the array of all IDs; 0 if unknown
				*/
};

struct ruby_heap {
	struct ruby_reader reader;
	const struct ruby_globals *globals;
	struct ruby_objects objects;
};

/* Borrows `remote` and `globals`. `heap` must not be moved afterwards. */
void ruby_heap_init(struct ruby_heap *heap, struct remote_reader *remote,
		    const struct ruby_globals *globals);
/* Returns a value for ruby_globals.symbol_table from the interpreter's `variables`, or 0. */
uint64_t ruby_heap_find_symbol_table(struct ruby_heap *heap, struct ruby_range variables);

/* The append functions return false if an object is not valid. `out` is then unchanged. */

[[nodiscard]] bool ruby_heap_append_string(struct ruby_heap *heap, uint64_t string,
					   struct buffer *out);
[[nodiscard]] bool ruby_heap_append_id(struct ruby_heap *heap, uint64_t id, struct buffer *out);
/* Appends "Name#" for a method of `owner`, "Name." for a singleton class, or else nothing. */
void ruby_heap_append_owner(struct ruby_heap *heap, uint64_t owner, struct buffer *out);
