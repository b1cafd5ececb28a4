/*
 * An interpreter's functions in one process, by a key that identifies a function even if its
 * address is reused. A missing function is read from the process once. For the drain thread.
 */
#pragma once

#include "runtime/runtime.h"

/* Embed this struct, and use container_of. It is immutable, so the output thread shares it. */
struct interpreter_code {
	struct code_owner owner; /* destroy() must accept a `naming` of nullptr */
	size_t memory_size;
	bool is_complete; /* no part is missing, so it is never replaced */
};

struct interpreter_cache_type {
	size_t key_size; /* a key has no padding */
	size_t context_size;
	/* On an I/O worker, with copies of both arguments. Returns nullptr if the read fails. */
	struct interpreter_code *(*fetch_code)(struct remote_reader *reader, const void *context,
					       const void *key);
};

struct interpreter_cache;

/* Borrows all arguments. `context` may change between fetches. */
struct interpreter_cache *interpreter_cache_create(struct runtime_process *process,
						   const struct interpreter_cache_type *type,
						   const void *context);
/* Retires the functions. */
void interpreter_cache_destroy(struct interpreter_cache *cache);

/* Clears `cache` and returns true if it exceeds its size limit. Call only between samples. */
bool interpreter_cache_trim(struct interpreter_cache *cache);
bool interpreter_cache_has_complete_code(struct interpreter_cache *cache, const void *key);
/* Takes ownership of `code`, which may be nullptr. */
void interpreter_cache_add(struct interpreter_cache *cache, const void *key,
			   struct interpreter_code *code);
/* Returns nullptr if the function is unknown. Sets *is_pending while it is being read. */
struct interpreter_code *interpreter_cache_find(struct interpreter_cache *cache, const void *key,
						bool *is_pending);
