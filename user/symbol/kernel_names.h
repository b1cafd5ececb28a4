/* Converts kernel addresses to frames, with a cache in front of the record source's lookup. */
#pragma once

#include "profile/profile.h"

/* Implementations embed this struct and use container_of(). */
struct kernel_namer {
	/*
	 * Returns `address` as the kernel's %pS prints it, "name+0xOFFSET/0xSIZE [module]", or
	 * nullptr. The text is valid until the next call. Runs on the output thread.
	 */
	const char *(*format_address)(const struct kernel_namer *namer, uint64_t address);
};

enum { KERNEL_FUNCTION_CACHE_SIZE = 4096 };

/*
 * A direct-mapped cache, since a lookup takes microseconds and a function is sampled at many
 * addresses. A zeroed cache is empty.
 */
struct kernel_functions {
	struct kernel_function {
		uint64_t start;
		uint64_t size;
		module_id module;
		string_id name;
	} slots[KERNEL_FUNCTION_CACHE_SIZE];
};

/* Returns a frame with a symbol and an offset, never `address` itself. Not thread-safe. */
struct frame kernel_name_frame(const struct kernel_namer *namer, struct kernel_functions *cache,
			       uint64_t address, struct profile *profile);
