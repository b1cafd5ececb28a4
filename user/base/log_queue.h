/*
 * A bounded queue between log_message() and stderr, for a process that must keep running while the
 * reader of stderr is stalled. Lines that do not fit are dropped, and their count is logged.
 */
#pragma once

#include "base/error.h"

/* Starts the writer thread. A child forked after this call must not log. */
[[nodiscard]] struct error *log_queue_start(void);
/* Queues message without blocking on I/O. Returns false if the queue was not started. */
bool log_queue_push(const char *message);
/* Waits until the queue is empty, or until a write has blocked for 2 s. Also runs at exit. */
void log_queue_flush(void);
