// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calling convention of arm64, for uprobe programs. */
#pragma once

#include "arch.h"

static __always_inline __u64 arch_get_return_value(const struct saved_registers *registers)
{
	return registers->x[0];
}

/* The sp after a return, minus the sp at the function's entry. */
enum { RETURN_POP_SIZE = 0 };

static __always_inline __u64 arch_get_goroutine(const struct saved_registers *registers)
{
	return registers->x[28];
}

static __always_inline __u64 arch_get_pc(const struct saved_registers *registers)
{
	return registers->pc;
}

/* At a function's entry, or at a tail call. */
static __always_inline __u64 arch_read_return_address(const struct saved_registers *registers)
{
	return registers->x[LINK_REGISTER] & RETURN_ADDRESS_MASK;
}

static __always_inline bool arch_is_breakpoint(__u64 address)
{
	constexpr __u32 UPROBE_BRK = 0xd42000a0;
	__u32 instruction = 0;

	read_user(nullptr, &instruction, sizeof(instruction), address);
	return instruction == UPROBE_BRK;
}

/* Returns 0, for unknown: the key that mangles the saved sp is private to glibc. */
static __always_inline __u64 arch_read_longjmp_sp(const struct saved_registers *registers,
						  const struct task_struct *task)
{
	return 0;
}
