/* Detects JIT prologues and epilogues from the bytes around the sampled pc. */
#pragma once

#include "unwind/walk.h"

/* Returns false unless the input's `leaf_code` shows that the pc is in a prologue or epilogue. */
bool jit_leaf_find_row(struct walk *walk, struct row *out);
