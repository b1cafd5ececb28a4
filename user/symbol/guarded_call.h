/*
 * Runs a demangler, which bounds neither its time nor its memory, on a name that may be hostile.
 *
 * The function must have no effects other than on its stack, its context and guarded_malloc()'s
 * arena, because it can be abandoned at any instruction. packaging/demanglers.mk binds the
 * demanglers' references to the C library's allocator and abort() to the functions below.
 */
#pragma once

#include <stddef.h>

/*
 * Returns false if function faulted, aborted, or exceeded its CPU time or the arena. Its
 * allocations stay valid until the thread's next guarded_call(). Calls do not nest.
 */
[[nodiscard]] bool guarded_call(void (*function)(void *context), void *context);

/* These may only be called within guarded_call(). */
void *guarded_malloc(size_t size);
void *guarded_realloc(void *block, size_t size);
void guarded_free(void *block);
[[noreturn]] void guarded_abort(void);
