/*
 * A thread that spawns processes. A new process closes its copy of each inherited descriptor, and
 * closing a FUSE file blocks until the server replies, possibly forever. This thread has a private
 * descriptor table without such files.
 */
#pragma once

#include "base/message.h"

/* Starts the thread. Call before opening a file whose close() may block. Idempotent. */
void spawner_prepare(void);

/* Borrows `fds`, and can use no other descriptors. Returns 0 or an errno value. */
typedef int spawn_function(void *context, const int fds[MESSAGE_FD_COUNT]);

/* Calls `spawn` on the spawner thread, with duplicates of `fds`. Not thread-safe. */
int spawner_run(spawn_function *spawn, void *context, const int fds[MESSAGE_FD_COUNT]);
