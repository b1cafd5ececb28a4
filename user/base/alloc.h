/*
 * Allocation functions that print an error and exit when memory is exhausted. Callers check sizes
 * from input against a documented limit first.
 */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN, MAX, roundup */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define NEW(type) ((type *)alloc_zeroed(1, sizeof(type)))

__attribute__((returns_nonnull)) void *alloc_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *alloc_resize(void *old, size_t count, size_t size);
/* The copy is followed by a NUL byte. */
__attribute__((returns_nonnull)) void *alloc_copy(const void *data, size_t size);
__attribute__((returns_nonnull)) char *alloc_string(const char *text);
__attribute__((format(printf, 1, 2), returns_nonnull)) char *alloc_printf(const char *format, ...);
__attribute__((noreturn)) void alloc_fail(void);
