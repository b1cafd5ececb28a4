/* A PHP function's name and file. The addresses of its frames are line numbers. */
#pragma once

#include "abi/php.h"
#include "base/hash.h"
#include "runtime/interpreter_cache.h"

/* Copies of PHP's strings, and the other inputs of a function's name. */
struct php_names {
	const char *texts[PHP_NAME_COUNT]; /* "" if absent */
	uint32_t first_line;
	uint32_t flags; /* enum php_frame_flag */
	bool is_outermost;
};

/* Has either the hash of a function's names, or the other fields. */
struct php_function_key {
	XXH128_hash_t hash;
	uint64_t address;
	uint64_t interval;
	uint32_t checksum;
	uint32_t is_outermost;
};

/* Its context is a struct php_settings. */
extern const struct interpreter_cache_type php_cache_type;

/* Returns the function that has `names`. It depends on no address, so reuse cannot affect it. */
struct code_owner *php_function_intern(struct interpreter_cache *cache,
				       const struct php_names *names);
struct code_owner *php_function_intern_fiber_root(struct interpreter_cache *cache);
/*
 * Reads the function of a `frame` that lacks a name from the process. Returns nullptr unless it is
 * unchanged and opcache owns its names. Sets *is_pending while it is being read.
 */
struct code_owner *php_function_fetch(struct interpreter_cache *cache,
				      const struct php_frame *frame, bool is_outermost,
				      uint64_t time_ns, bool *is_pending);
