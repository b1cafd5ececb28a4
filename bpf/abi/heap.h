/* What the heap programs report. An allocation is a sample with SAMPLE_ALLOCATION. */
#pragma once

#include "abi/record.h"

enum { HEAP_RING_SIZE = 4 << 20 };

enum heap_record_type : __u64 {
	HEAP_RECORD_FREE,
	HEAP_RECORD_SHRINK,
	/* User space adds these, from struct heap_losses: */
	HEAP_RECORD_LOST_ALLOCATIONS,
	HEAP_RECORD_LOST_FREES,
};

/* RECORD_HEAP. These have a ring of their own, so that no sample can displace a free. */
struct heap_record {
	struct record_header header;
	enum heap_record_type type;
	union {
		struct {
			__u64 address;
			__u64 remaining_size; /* with HEAP_RECORD_SHRINK */
		};
		struct {
			__u64 lost_count;
			__u64 lost_weight;
		};
		__u64 first_lost_ns;
	};
};

/* What left no record. User space sets the members back to 0. */
struct heap_losses {
	__u64 allocation_count;
	__u64 allocation_weight;
	__u64 first_free_ns;
};

/* The tags of the probes. The functions are named after one whose arguments they share. */
enum heap_probe : __u16 {
	HEAP_PROBE_USDT_ALLOC,
	HEAP_PROBE_USDT_FREE,
	HEAP_PROBE_USDT_SHRINK,
	HEAP_PROBE_FREE,
	HEAP_PROBE_MALLOC,
	HEAP_PROBE_CALLOC,
	HEAP_PROBE_REALLOC,
	HEAP_PROBE_MEMALIGN,
	HEAP_PROBE_POSIX_MEMALIGN,
};
