/* Runs an FDE's call frame instructions. */
#pragma once

#include "unwind/cfi/entry.h"
#include "unwind/cfi/row.h"

/* Computes the row for `address` in `fde`. Returns false if an instruction is malformed. */
bool cfi_program_run(const struct fde *fde, uint64_t address, struct row *out);
