/* Function names from DWARF debugging information entries (DIEs). */
#pragma once

#include <elfutils/libdw.h>

#include "base/buffer.h"

/* Returns the mangled C++ or Rust name, or nullptr. GCC omits it for internal linkage. */
const char *die_get_mangled_name(Dwarf_Die *function);
/* Appends the demangled name or, without one, the plain name after its namespaces and classes. */
void die_append_name(Dwarf_Die *function, struct buffer *out);
