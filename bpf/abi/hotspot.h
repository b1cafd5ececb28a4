/* HotSpot definitions shared by BPF and user space. */
#pragma once

#include <linux/types.h>

enum { MAX_CODE_HEAPS = 4, HOTSPOT_EPOCH_COUNTER_COUNT = 2 };

/* Part of a process's settings; all zero unless it is a supported JVM. */
struct hotspot_settings {
	__u64 code_start;
	__u32 code_size;
	__u32 interpreter_offset; /* from code_start, like a heap's `offset` */
	__u32 interpreter_size;
	/* From the start of a heap block, whose first 32 bits are its length in segments: */
	__u8 is_used_offset;
	__u8 name_offset;
	__u16 compile_id_offset; /* the largest */
	struct hotspot_code_heap {
		__u32 offset; /* ascending; UINT32_MAX in an unused heap */
		__u32 segment_shift;
		__u64 segment_map;
	} heaps[MAX_CODE_HEAPS];
	/* The addresses of 32-bit counters, or 0. Their sum is the epoch. */
	__u64 epoch_counters[HOTSPOT_EPOCH_COUNTER_COUNT];
};

/* Tells a code blob from the others that occupy the same address at other times. */
struct hotspot_blob_identity {
	__u32 name;	  /* the low bits of its name's address */
	__u32 compile_id; /* unique in a JVM; meaningless unless the blob is an nmethod */
};

struct hotspot_captured_blob {
	__u32 offset; /* from code_start, of an address in the registers or on the stack */
	struct hotspot_blob_identity identity;
};

/* The payload of SECTION_HOTSPOT. */
struct hotspot_sample {
	__u32 epoch; /* rises before the memory of a class that is in use now can be reused */
	__u32 blob_count;
	struct hotspot_captured_blob blobs[]; /* leaf first, and mostly distinct */
};
