// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Detects an NMI in the kernel's entry code. Uses no BPF helper, so that a unit test can run it. */
#pragma once

#include <linux/types.h>

/* cpu_entry_area, which holds the entry trampoline stacks. */
constexpr __u64 CPU_ENTRY_AREA_START = 0xfffffe0000000000;
constexpr __u64 CPU_ENTRY_AREA_SIZE = 1ULL << 39;
constexpr __u64 SAVED_REGISTERS_SIZE = 21 * 8;

/*
 * Whether the task's pt_regs, at saved_address, may be partly written or left from an earlier
 * entry while kernel code runs with stack pointer sp. A system call starts with the user's sp (or
 * CR3's value in it), and then pushes into pt_regs. An interrupt pushes onto a trampoline stack.
 */
static inline bool is_entry_code_sp(__u64 sp, __u64 saved_address)
{
	return (__s64)sp >= 0 || sp - saved_address - 1 < SAVED_REGISTERS_SIZE ||
	       sp - CPU_ENTRY_AREA_START < CPU_ENTRY_AREA_SIZE;
}
