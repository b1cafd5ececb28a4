/* The parts of a demangled function name, and of a path. */
#pragma once

#include "base/buffer.h"

enum name_detail {
	NAME_BARE,	/* std::vector::push_back */
	NAME_TEMPLATES, /* std::vector<int>::push_back */
	NAME_FULL,	/* void std::vector<int>::push_back(int const&) */
};

void name_append(struct buffer *out, const char *name, size_t size, enum name_detail detail);

/* Removes C++ modules ("f@geo") and Rust closures and async bodies ("f::{{closure}}") in place. */
void name_strip_decorations(char *name);

/* Returns the last component of `path`. */
const char *path_get_file_name(const char *path);
