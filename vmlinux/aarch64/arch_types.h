/* The kernel types that differ on arm64. Included by kernel_types.h. */
#pragma once

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

struct pt_regs {
	__s32 syscallno;
};
