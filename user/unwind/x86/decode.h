/* Decodes x86-64 and 32-bit x86 instructions. */
#pragma once

#include "unwind/inference/machine_code.h"

/* `numbers` maps each register's encoding to its DWARF number. */
void x86_decode(struct code *code, uint64_t address, const uint8_t *numbers,
		struct instruction *out);
bool x86_may_start_function(struct code *code, uint64_t address);
