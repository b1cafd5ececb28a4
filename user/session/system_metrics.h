/* System metrics from /proc and /sys: load, power, boot, display and camera state. */
#pragma once

#include "profile/sink.h"

/*
 * Forwards each event to `next`, which it borrows. Adds EVENT_SYSTEM readings at the start, at a
 * flush every few seconds, and at the end.
 */
struct sink *system_context_create(struct sink *next);
/* Like system_context_create(), but reads `root`/proc and `root`/sys. Borrows `root`. */
struct sink *system_context_create_with_root(const char *root, struct sink *next);
