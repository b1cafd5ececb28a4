/* Sandboxes the process that parses untrusted DWARF. */
#pragma once

#include "base/error.h"

enum { NOBODY_ID = 65534 };

/*
 * Changes uid 0 to nobody, and terminates the process when the write end of `parent_death_pipe`
 * closes. Unless `downloads` is set, the process can then only compute, read files and use its open
 * descriptors.
 */
[[nodiscard]] struct error *confine_process(int parent_death_pipe, bool downloads);
