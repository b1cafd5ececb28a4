// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* System calls on arm64. */
#pragma once

#include "arch.h"

enum { FIRST_ARGUMENT_REGISTER, SECOND_ARGUMENT_REGISTER, THIRD_ARGUMENT_REGISTER };

enum {
	SYSTEM_CALL_READ = 63,
	SYSTEM_CALL_WRITE = 64,
	SYSTEM_CALL_READV = 65,
	SYSTEM_CALL_WRITEV = 66,
	SYSTEM_CALL_PSELECT6 = 72,
	SYSTEM_CALL_PPOLL = 73,
	/* arm64 has only the newer equivalents of these. */
	SYSTEM_CALL_POLL = SYSTEM_CALL_PPOLL,
	SYSTEM_CALL_SELECT = SYSTEM_CALL_PSELECT6,
};

static __always_inline bool arch_is_in_system_call(struct task_struct *task)
{
	return arch_get_system_call(task, nullptr) >= 0;
}
