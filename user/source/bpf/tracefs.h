/* Access to tracefs, whether or not it is mounted. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * Opens the root directory. If tracefs is not mounted, `out` refers to a detached mount, which is
 * in no mount namespace and ends with its last descriptor.
 */
[[nodiscard]] struct error *tracefs_open(int *out);
/* Reads the perf id of `event`, which is "SUBSYSTEM/NAME". Fails with ENOENT if there is none. */
[[nodiscard]] struct error *tracefs_read_event_id(int tracefs_fd, const char *event, uint64_t *out);
