/* Reads a code object from a running process. It can block, so it is for I/O workers. */
#pragma once

#include "process/remote_memory.h"
#include "runtime/python/code.h"

/* Hashed as bytes. */
struct python_code_key {
	uint64_t address;
	uint32_t check;
	uint32_t is_static; /* part of the interpreter's file: never freed, so the check is 0 */
};

/* Reads the struct python_object at `address` and its content into `buffer`. Empty on failure. */
struct reader python_fetch_part(struct remote_reader *remote, const struct python_layout *layout,
				enum python_part part, uint64_t address, struct buffer *buffer);
/* Returns nullptr if the object cannot be read, or no longer matches `key`. */
struct python_code *python_fetch_code(struct remote_reader *remote,
				      const struct python_settings *settings,
				      const struct python_code_key *key);
