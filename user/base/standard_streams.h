/* The file descriptors that unspool inherits. */
#pragma once

#include "base/error.h"

/*
 * Occupies those of descriptors 0 to 2 that are closed, so that no file we open is taken for a
 * standard stream. They are still closed after exec. Call it before opening anything.
 */
[[nodiscard]] struct error *standard_streams_reserve(void);
/*
 * Replaces each inherited pipe and socket with /dev/null, so that its peer gets EOF or EPIPE as
 * soon as our child closes it. Keeps stderr, and stdout if `keeps_stdout` is set.
 */
[[nodiscard]] struct error *standard_streams_close_pipes(bool keeps_stdout);
