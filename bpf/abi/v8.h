/* V8 definitions shared by BPF and user space. */
#pragma once

#include <linux/types.h>

/* Part of a process's settings; all zero unless it runs a supported V8. Each is a byte offset. */
struct v8_settings {
	__u8 function_shared;	/* in a JSFunction */
	__u8 shared_script;	/* the rest are in a SharedFunctionInfo */
	__u8 shared_length;	/* followed by the parameter count and the token offset */
	__u8 shared_literal_id; /* the function's index in its script */
	__u8 padding[4];
};

enum {
	V8_HEAP_OBJECT_TAG = 1,
	V8_SHARED_INFO_SIZE = 64, /* covers each field in struct v8_settings */
	V8_SCRIPT_ID_OFFSET = 64,
	V8_CODE_CONTEXT_SIZE =
		8, /* a code fingerprint covers this many bytes on each side of a pc */
};

/* Identifies the machine code at a pc, since V8 reuses the addresses of freed code. */
struct v8_code_fingerprint {
	__u32 pc; /* the low bits */
	__u32 hash;
};

struct v8_captured_frame {
	__u64 shared_info; /* a tagged pointer */
	__u32 identity;	   /* from v8_compute_identity() */
	__u32 fp;	   /* the low bits */
	struct v8_code_fingerprint code;
};

/* The payload of SECTION_V8. */
struct v8_sample {
	/* Of the word at the stack pointer, which is the return address of a frameless builtin. */
	struct v8_code_fingerprint stack_top;
	struct v8_captured_frame frames[]; /* leaf first */
};

static inline bool v8_is_heap_object(__u64 word)
{
	return (word & 0xffff000000000007) == V8_HEAP_OBJECT_TAG;
}

static inline __u32 v8_hash_words(__u64 first, __u64 second)
{
	__u64 mixed = first * 0x9e3779b97f4a7c15;

	return ((mixed ^ mixed >> 29) + second) * 0xbf58476d1ce4e5b9 >> 32;
}

/*
 * Hashes the fields that identify a function and that no garbage collection changes. `script_id` is
 * a Smi, and `shape` is the word at v8_settings.shared_length.
 */
static inline __u32 v8_compute_identity(__u64 script_id, __u32 literal_id, __u64 shape)
{
	return v8_hash_words(script_id + literal_id, shape & 0xffffffffffff);
}
