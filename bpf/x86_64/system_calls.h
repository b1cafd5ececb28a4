// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* System calls on x86-64. */
#pragma once

#include "arch.h"

/* In DWARF's numbering. */
enum { FIRST_ARGUMENT_REGISTER = 5, SECOND_ARGUMENT_REGISTER = 4, THIRD_ARGUMENT_REGISTER = 1 };

enum {
	SYSTEM_CALL_READ = 0,
	SYSTEM_CALL_WRITE = 1,
	SYSTEM_CALL_POLL = 7,
	SYSTEM_CALL_READV = 19,
	SYSTEM_CALL_WRITEV = 20,
	SYSTEM_CALL_SELECT = 23,
	SYSTEM_CALL_PSELECT6 = 270,
	SYSTEM_CALL_PPOLL = 271,
};

static __always_inline bool arch_is_in_system_call(struct task_struct *task)
{
	const struct saved_registers *registers = (void *)bpf_task_pt_regs(task);

	return (__s32)read_kernel_word(&registers->orig_ax) >= 0;
}
