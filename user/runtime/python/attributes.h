/* Reads attributes of a Python object from a running process. For I/O workers. */
#pragma once

#include "abi/python.h"
#include "process/remote_memory.h"

/*
 * Returns the address of the attribute `name` of `instance`, whose class is written in Python, or
 * 0. The address includes the object's prefix. `name` is ASCII.
 */
uint64_t python_fetch_attribute(struct remote_reader *remote, const struct python_layout *layout,
				uint64_t instance, const char *name);
