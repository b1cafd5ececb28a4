/*
 * Structure layouts of known CPython builds, on 64-bit architectures. From 3.13 on they serve only
 * until user space has read the interpreter's own offsets, so a new release works without an entry.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "abi/python.h"

enum { OLDEST_PYTHON = 10, NEWEST_PYTHON = 15, OLDEST_FREE_THREADED_PYTHON = 13 };
enum { FREE_THREADED_PREFIX = 16 };

/* From the thread pointer to glibc's `specific_1stblock` and musl's `tsd`, in struct pthread. */
#if defined(__aarch64__) || defined(BPF_FOR_ARM64)
/*
 * struct pthread ends at the thread pointer, and its size varies in glibc: the search starts early.
 */
enum { GLIBC_KEYS_OFFSET = -0x700, MUSL_KEYS_OFFSET = -0x58 };
/* To the pointer to the dynamic thread vector, which has each module's thread-local block. */
enum { GLIBC_DTV_OFFSET = 0, MUSL_DTV_OFFSET = -8 };
#else
enum { GLIBC_KEYS_OFFSET = 0x310, MUSL_KEYS_OFFSET = 0x80 };
enum { GLIBC_DTV_OFFSET = 8, MUSL_DTV_OFFSET = 8 };
#endif

#define SINCE_3_12                                                                     \
	.frame_previous = 8, .frame_position = 56, .entry_owner = 3, .code_flags = 48, \
	.code_first_line = 68, .code_version = 92, .code_name = 128, .code_file = 112, \
	.code_lines = 136, .ascii_start = 40, .unicode_start = 56

#define PYTHON_3_13                                                                        \
	SINCE_3_12, .minor = 13, .thread_id = 152, .thread_frame = 72, .frame_locals = 72, \
		.frame_owner = 70, .code_bytecode = 200
#define SINCE_3_14 SINCE_3_12, .thread_frame = 72, .frame_locals = 80
#define ORDINARY_SINCE_3_14 SINCE_3_14, .frame_owner = 74, .code_bytecode = 208
#define FREE_THREADED_SINCE_3_14                                                       \
	SINCE_3_14, .object_prefix = FREE_THREADED_PREFIX, .frame_bytecode_index = 72, \
		.frame_owner = 78, .code_bytecode_copies = 208, .code_bytecode = 216,  \
		.text_state_shift = 6

/* The tests compare these with each version's headers. */
static const struct python_layout python_layouts[] = {
	{.minor = 10,
	 .interpreter_threads = 8,
	 .frame_locals = 352,
	 .thread_id = 176,
	 .thread_frame = 24,
	 .thread_cframe = 48,
	 .cframe_previous = 8,
	 .frame_previous = 24,
	 .frame_code = 32,
	 .frame_position = 96,
	 .code_flags = 36,
	 .code_first_line = 40,
	 .code_name = 112,
	 .code_file = 104,
	 .code_lines = 120,
	 .ascii_start = 48,
	 .unicode_start = 72},
	{.minor = 11,
	 .interpreter_threads = 16,
	 .frame_locals = 72,
	 .thread_id = 152,
	 .thread_cframe = 56,
	 .cframe_frame = 8,
	 .cframe_previous = 16,
	 .frame_previous = 48,
	 .frame_code = 32,
	 .frame_position = 56,
	 .frame_is_entry = 68,
	 .code_flags = 48,
	 .code_first_line = 72,
	 .code_name = 128,
	 .code_file = 112,
	 .code_lines = 136,
	 .code_bytecode = 184,
	 .ascii_start = 48,
	 .unicode_start = 72},
	{.minor = 12,
	 SINCE_3_12,
	 .interpreter_threads = 72,
	 .frame_locals = 72,
	 .thread_id = 136,
	 .thread_cframe = 56,
	 .frame_owner = 70,
	 .code_bytecode = 192},
	{PYTHON_3_13},
	{.minor = 14, ORDINARY_SINCE_3_14, .thread_id = 152},
	{.minor = 15, ORDINARY_SINCE_3_14, .thread_id = 176},
	{PYTHON_3_13, .object_prefix = FREE_THREADED_PREFIX},
	{.minor = 14, FREE_THREADED_SINCE_3_14, .thread_id = 152},
	{.minor = 15, FREE_THREADED_SINCE_3_14, .thread_id = 176},
};

enum { PYTHON_LAYOUT_COUNT = sizeof(python_layouts) / sizeof(python_layouts[0]) };

/* Returns an index in python_layouts, or PYTHON_LAYOUT_COUNT if the build is not known. */
static inline __u64 python_get_layout_index(__u64 minor, bool is_free_threaded)
{
	__u64 oldest = is_free_threaded ? OLDEST_FREE_THREADED_PYTHON : OLDEST_PYTHON;

	if (minor < oldest || minor > NEWEST_PYTHON)
		return PYTHON_LAYOUT_COUNT;
	return minor - oldest + (is_free_threaded ? NEWEST_PYTHON - OLDEST_PYTHON + 1 : 0);
}

/* Returns the layout of an ordinary build of Python 3.`minor`, or nullptr. */
static inline const struct python_layout *python_get_layout(__u64 minor)
{
	__u64 index = python_get_layout_index(minor, false);

	return index < PYTHON_LAYOUT_COUNT ? &python_layouts[index] : nullptr;
}
