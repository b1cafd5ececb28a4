/* Recognizes the C library code sequences at which a stack begins or is interrupted. */
#pragma once

#include "unwind/cfi/row.h"
#include "unwind/inference/machine_code.h"

/* Sets `out` if `pc` is in a signal trampoline. With `is_return`, `pc` must be its first byte. */
bool idiom_match_signal_return(struct code *code, uint64_t pc, bool is_return, struct row *out);
/* Returns whether `pc` is in the entry code of a program or the dynamic loader. */
bool idiom_is_entry_code(struct code *code, uint64_t entry_point, uint64_t pc, bool is_return);
/* Returns whether `pc` is in the part of clone() that only the new thread runs. */
bool idiom_is_thread_start(struct code *code, uint64_t pc);
/* Returns whether `pc` is the return address that makecontext() or make_fcontext() stores. */
bool idiom_is_fiber_exit(struct code *code, uint64_t pc, bool starts_function);
