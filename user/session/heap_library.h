/* The library that `--heap` preloads into a command. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Stores its absolute path, which the caller frees. */
[[nodiscard]] struct error *heap_library_find(char **path);
/* Edits the environment that a command inherits. An `interval` of 0 selects the adaptive one. */
void heap_library_set_environment(const char *path, uint64_t interval);
