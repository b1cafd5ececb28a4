// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Registers and signal frames on arm64. */
#pragma once

#include "lib/common.h"

/* user_pt_regs: the start of the kernel's pt_regs, and the only part that never changes. */
struct saved_registers {
	__u64 x[31], sp, pc, pstate;
};

enum {
	LINK_REGISTER = 30,
	SP_REGISTER = 31,
	PC_REGISTER = 32,
	RED_ZONE_SIZE = 0,
	PSTATE_MODE = 0xf,
	PSTATE_32_BIT = 0x10,
	/* A signal frame holds a stack_t, aligned to 16, and after it the interrupted sp. */
	SIGNAL_STACK_T_SEARCH_SIZE = 32768,
	SIGNAL_STACK_T_TO_SP = 160 + 8 + 31 * 8,
	/* A function saves its return address anywhere in its frame, below its sp on entry. */
	RETURN_SLOT_END = 0,
	RETURN_SLOT_SEARCH_SIZE = 128 << 10,
};

/* The bits that pointer authentication leaves alone. A trampoline may have 52 address bits. */
constexpr __u64 RETURN_ADDRESS_MASK = (1ULL << 48) - 1;

static __always_inline bool arch_is_kernel_mode(const struct saved_registers *registers)
{
	return (*(const volatile __u64 *)&registers->pstate & PSTATE_MODE) != 0;
}

/* Entry code masks every interrupt, including pseudo-NMIs. */
static __always_inline bool arch_is_in_entry_code(struct task_struct *task,
						  const struct saved_registers *registers)
{
	return false;
}

static __always_inline __u64 arch_get_user_sp(struct task_struct *task)
{
	const struct saved_registers *registers = (void *)bpf_task_pt_regs(task);

	return read_kernel_word(&registers->sp);
}

/* Fills `out` in DWARF's numbering. Returns the enum sample_flag bits that the registers imply. */
static __always_inline __u32 arch_read_registers(struct task_struct *task,
						 struct saved_registers *saved, __u64 *out)
{
	const struct pt_regs *registers = (void *)bpf_task_pt_regs(task);

	bpf_probe_read_kernel(saved, sizeof(*saved), registers);
	__builtin_memcpy(out, saved, SAMPLED_REGISTER_COUNT * sizeof(*out));
	return (registers->syscallno >= 0 ? SAMPLE_IN_SYSTEM_CALL : 0) |
	       (saved->pstate & PSTATE_32_BIT ? SAMPLE_32_BIT : 0);
}

/* Returns the system call number, or a negative value outside a system call. */
static __always_inline __s32 arch_get_system_call(struct task_struct *task,
						  const struct saved_registers *saved)
{
	return ((const struct pt_regs *)bpf_task_pt_regs(task))->syscallno;
}

/* Call at exec, which clears TPIDR_EL0. The kernel copies that to tp_value only at a switch. */
static __always_inline void arch_invalidate_thread_pointer(struct task_struct *task,
							   struct thread_state *thread)
{
	thread->exec_switch_count = 1 + task->nvcsw + task->nivcsw;
}

/* Returns 0 while tp_value is that of the previous program. */
static __always_inline __u64 arch_get_thread_pointer(struct task_struct *task,
						     const struct thread_state *thread)
{
	return thread->exec_switch_count == 1 + task->nvcsw + task->nivcsw ?
		       0 :
		       task->thread.uw.tp_value;
}

/* A breakpoint leaves the pc at the probed instruction. */
static __always_inline __u64 arch_rewind_breakpoint(struct task_struct *remote, __u64 pc)
{
	return pc;
}

/* Replaces trampoline in the registers, if the function entered with entry_sp is still active. */
static __always_inline void arch_restore_return_registers(struct sample_record *record,
							  __u64 trampoline, __u64 entry_sp,
							  __u64 return_address)
{
	__u64 *registers = record->registers;

	if (registers[SP_REGISTER] > entry_sp)
		return;
	if (registers[PC_REGISTER] == trampoline && registers[SP_REGISTER] == entry_sp)
		registers[PC_REGISTER] = return_address;
	if (!((registers[LINK_REGISTER] ^ trampoline) & RETURN_ADDRESS_MASK))
		registers[LINK_REGISTER] = return_address;
}

/* The trampoline is one breakpoint, so no code runs after its instance is removed. */
static __always_inline void arch_finish_trampoline(struct sample_record *record, __u64 trampoline,
						   struct task_struct *remote)
{
}
