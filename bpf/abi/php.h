/* PHP definitions shared by BPF and user space: structure layouts and sample data. */
#pragma once

#include <linux/types.h>

/* Part of a process's settings; all zero unless it runs a supported PHP. */
struct php_settings {
	__u64 current_frame; /* the address of executor_globals.current_execute_data */
	/* Offsets in a zend_op_array: */
	__u8 function_opline_count;
	__u8 function_oplines;
	__u8 function_file; /* followed by the first line */
	__u8 padding[5];
};

/* The same in every supported version. */
enum {
	PHP_INTERNAL_FUNCTION = 1,
	PHP_USER_FUNCTION = 2,
	PHP_EVAL_CODE = 4,
	PHP_FUNCTION_IS_CLOSURE = 1 << 22,
	PHP_FUNCTION_SIZE = 184, /* covers each field in struct php_settings */
	PHP_CLASS_NAME_OFFSET = 8,
	PHP_TYPE_MASK = 15,
	PHP_TYPE_STRING = 6,
	PHP_TYPE_OBJECT = 8,
	PHP_MAX_STRING_LENGTH = 1023, /* a longer string is truncated */
};

/* The start of a zend_function. */
struct php_function_head {
	__u8 type;
	__u8 argument_flags[3];
	__u32 flags;
	__u64 name;
	__u64 class_entry;
	__u64 prototype;
	__u64 argument_counts;
	__u64 argument_info;
};

/* A zend_string, up to its characters. */
struct php_string_head {
	__u32 reference_count;
	__u32 type_info;
	__u64 hash;
	__u64 length;
};

enum php_walk_status : __u8 {
	PHP_COMPLETE,
	PHP_TOO_DEEP,
	PHP_UNREADABLE, /* a frame was not resident, or was partly linked */
};

enum { PHP_MAX_SECTION_SIZE = 49152 };

/*
 * The payload of SECTION_PHP. Frames follow, leaf first. A sample holds its own copy of each name,
 * because PHP frees and reuses a request's memory before user space could read it.
 */
struct php_sample {
	struct php_settings settings; /* may be another process's, so user space compares them */
	enum php_walk_status status;
	__u8 padding[7];
};

enum php_name { PHP_NAME_FUNCTION, PHP_NAME_CLASS, PHP_NAME_FILE, PHP_NAME_COUNT };

enum php_frame_flag {
	PHP_FRAME_IS_TOP = 1 << 0, /* native code called it */
	PHP_FRAME_IS_INTERNAL = 1 << 1,
	PHP_FRAME_IS_CLOSURE = 1 << 2,
	PHP_FRAME_IS_EVAL = 1 << 3,
	/* A generator in `yield from`. Consecutive ones are in reverse order: outermost first. */
	PHP_FRAME_IS_DELEGATOR = 1 << 4,
	PHP_FRAME_IS_FIBER_ROOT = 1 << 5, /* it has no names, and its callers resumed the fiber */
	PHP_FRAME_LACKS_NAME = 1 << 6,	  /* a page of its function or class was not resident */
	PHP_FRAME_LACKS_FILE = 1 << 7,
};

/* Followed by the NUL-terminated names that no earlier frame has, each padded to 8 bytes. */
struct php_frame {
	__u64 address;	/* of the zend_execute_data */
	__u64 function; /* its address */
	__u32 checksum; /* from php_compute_checksum(); 0 if the function was not resident */
	__u32 line;	/* 0 if unknown */
	__u32 first_line;
	__u16 names[PHP_NAME_COUNT]; /* offsets in the payload; 0 if absent */
	__u16 names_size;
	__u32 flags; /* enum php_frame_flag */
};

/* `function` has PHP_FUNCTION_SIZE bytes. Only user code has these fields. */

static inline __u64 php_get_file(const struct php_settings *settings, const void *function)
{
	return *(const __u64 *)((const __u8 *)function + settings->function_file);
}

static inline __u32 php_get_first_line(const struct php_settings *settings, const void *function)
{
	return *(const __u32 *)((const __u8 *)function + settings->function_file + sizeof(__u64));
}

/* Identifies a function by the addresses of its names. Never 0. */
static inline __u32 php_compute_checksum(const struct php_function_head *function, __u64 file)
{
	const __u64 multiplier = 0x9e3779b97f4a7c15;
	__u64 hash = (function->name * multiplier ^ function->class_entry) * multiplier;

	return (hash ^ file) * multiplier >> 32 | 1;
}

/* Returns the flags that the function determines. */
static inline __u32 php_get_function_flags(const struct php_function_head *function)
{
	return (function->type == PHP_INTERNAL_FUNCTION ? PHP_FRAME_IS_INTERNAL : 0) |
	       (function->type == PHP_EVAL_CODE ? PHP_FRAME_IS_EVAL : 0) |
	       (function->flags & PHP_FUNCTION_IS_CLOSURE ? PHP_FRAME_IS_CLOSURE : 0);
}
