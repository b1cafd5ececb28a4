/* Converts mangled symbols to source-level names. */
#pragma once

#include "base/buffer.h"

/*
 * Replaces the content of `out` with the NUL-terminated C++ or Rust name of `symbol`, without a
 * version suffix. Compiler-generated parts and clones get the name of the original function. Writes
 * at most about 4 KiB. A symbol that no demangler accepts stays mangled.
 */
void demangle_symbol(const char *symbol, struct buffer *out);

/* Returns true if name has the form of a C++ or Rust symbol. Such a frame counts as unnamed. */
bool is_mangled_name(const char *name);
