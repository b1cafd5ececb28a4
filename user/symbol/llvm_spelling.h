/* Converts the output of LLVM's C++ demangler to GNU's spelling, which all stored names use. */
#pragma once

#include "base/buffer.h"

/*
 * Appends name to out without its return type and requires-clause, and with "> >" and
 * "{lambda(int)#1}". Stops once out holds more than max_size bytes. symbol is the mangled name.
 */
void llvm_spelling_convert(const char *symbol, const char *name, size_t max_size,
			   struct buffer *out);
