/* The CPython runtime: configures BPF for an interpreter, and converts BPF's data to frames. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime python_runtime;
