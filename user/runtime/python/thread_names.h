/* The names of a process's threading.Thread objects. For the drain thread. */
#pragma once

#include "base/buffer.h"
#include "runtime/runtime.h"

/* Set `process`, and zero the rest. */
struct python_thread_names {
	struct runtime_process *process;
	struct python_thread_name *by_tid;
};

/* Identifies a threading.Thread. Its address alone does not, because addresses are reused. */
struct python_thread_key {
	uint64_t object;
	uint32_t native_id; /* the tid in the process's pid namespace */
};

void python_thread_names_deinit(struct python_thread_names *names);
/*
 * Starts a read if the name of the sampled thread is unknown or old. An object of 0 means that the
 * thread has no threading.Thread. Returns false while the first read is pending.
 */
bool python_thread_names_update(struct python_thread_names *names, const struct sample_header *head,
				struct python_thread_key key);
/* Returns nullptr if the name is unknown. */
const char *python_thread_names_find(const struct python_thread_names *names, uint32_t tid);

/* For I/O workers. Leaves `out` empty on failure. */
void python_fetch_thread_name(struct remote_reader *remote, const struct python_layout *layout,
			      struct python_thread_key key, struct buffer *out);
