/* The code objects of one process: those that BPF copied, and those read from its memory. */
#pragma once

#include "runtime/python/fetch.h"
#include "runtime/runtime.h"

/* Borrows the process, and uses the layout in its settings. */
struct interpreter_cache *python_cache_create(struct runtime_process *process);

/* Clears `cache` if it exceeds its size limit. Call only between samples. */
void python_cache_trim(struct interpreter_cache *cache, struct python_settings *settings);
void python_cache_add(struct interpreter_cache *cache, const struct python_layout *layout,
		      const struct python_code_key *key, const struct reader *parts);
/* Returns nullptr if the code has no name. Sets *is_pending while a read of it is outstanding. */
struct python_code *python_cache_find(struct interpreter_cache *cache,
				      const struct python_code_key *key, bool *is_pending);
