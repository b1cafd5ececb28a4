// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calling convention of x86-64, for uprobe programs. */
#pragma once

#include "arch.h"

static __always_inline __u64 arch_get_return_value(const struct saved_registers *registers)
{
	return registers->ax;
}

/* The sp after a return, minus the sp at the function's entry. */
enum { RETURN_POP_SIZE = 8 };

static __always_inline __u64 arch_get_goroutine(const struct saved_registers *registers)
{
	return registers->r14;
}

static __always_inline __u64 arch_get_pc(const struct saved_registers *registers)
{
	return registers->ip;
}

/* At a function's entry, or at a tail call. */
static __always_inline __u64 arch_read_return_address(const struct saved_registers *registers)
{
	__u64 address = 0;

	read_user(nullptr, &address, sizeof(address), registers->sp);
	return address;
}

static __always_inline bool arch_is_breakpoint(__u64 address)
{
	__u8 opcode = 0;

	read_user(nullptr, &opcode, sizeof(opcode), address);
	return opcode == 0xcc;
}

/* At the entry of glibc's longjmp, returns the sp that it will restore. */
static __always_inline __u64 arch_read_longjmp_sp(const struct saved_registers *registers,
						  const struct task_struct *task)
{
	enum { SAVED_SP_OFFSET = 6 * 8, POINTER_GUARD_OFFSET = 0x30, ROTATION = 17 };
	__u64 mangled = 0;
	__u64 guard = 0;

	read_user(nullptr, &mangled, sizeof(mangled), registers->di + SAVED_SP_OFFSET);
	read_user(nullptr, &guard, sizeof(guard), task->thread.fsbase + POINTER_GUARD_OFFSET);
	return (mangled >> ROTATION | mangled << (64 - ROTATION)) ^ guard;
}
