/* How user space describes a probe site to the BPF program that is attached to it. */
#pragma once

#include <linux/types.h>

enum {
	MAX_PROBE_ARGUMENTS = 6,
	MAX_PROBE_ARGUMENT_LISTS = 1024,
	PROBE_SCRATCHES_PER_CPU = 4,
};

/* The attachment's cookie. */
union probe_cookie {
	struct {
		__u16 tag;  /* of the request */
		__u16 role; /* distinguishes the sites of one request */
		__u32 argument_list_index;
	};
	__u64 value;
};

enum probe_argument_kind : __u8 {
	PROBE_ARGUMENT_UNREADABLE,
	PROBE_ARGUMENT_VALUE,  /* the value is base + (index << index_shift) + displacement */
	PROBE_ARGUMENT_MEMORY, /* that sum is the value's address */
};

enum { PROBE_NO_REGISTER = 0xff };

/* Registers are word indexes in the kernel's pt_regs, or PROBE_NO_REGISTER. */
struct probe_argument {
	__s64 displacement;
	enum probe_argument_kind kind;
	__u8 base_register;
	__u8 index_register;
	__u8 index_shift;
	__u8 size; /* bytes */
	__u8 is_signed;
	__u16 padding;
};

struct probe_argument_list {
	struct probe_argument arguments[MAX_PROBE_ARGUMENTS];
};
