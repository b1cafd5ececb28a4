// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Registers and signal frames on x86-64. */
#pragma once

#include "entry_code.h"
#include "lib/common.h"

/* The kernel's pt_regs, which is also ptrace's layout and so never changes. */
struct saved_registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

enum {
	SP_REGISTER = 7,
	PC_REGISTER = 16,
	RED_ZONE_SIZE = 128,
	USER_32_BIT_CS = 0x23,
	USER_SS = 0x2b,
	/* A signal frame holds a stack_t, aligned to 16, and after it the interrupted sp. */
	SIGNAL_STACK_T_SEARCH_SIZE = 16384,
	SIGNAL_STACK_T_TO_SP = 24 + 15 * 8,
	/* A function's return address is the one word at its sp on entry. */
	RETURN_SLOT_END = 8,
	RETURN_SLOT_SEARCH_SIZE = 8,
};

constexpr __u64 RETURN_ADDRESS_MASK = ~0ULL;

static __always_inline bool arch_is_kernel_mode(const struct saved_registers *registers)
{
	return (*(const volatile __u64 *)&registers->cs & 3) == 0;
}

/* registers are those that the sample interrupted. */
static __always_inline bool arch_is_in_entry_code(struct task_struct *task,
						  const struct saved_registers *registers)
{
	const void *saved = (void *)bpf_task_pt_regs(task);

	return arch_is_kernel_mode(registers) &&
	       is_entry_code_sp(*(const volatile __u64 *)&registers->sp, read_kernel_word(&saved));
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
	bpf_probe_read_kernel(saved, sizeof(*saved), (void *)bpf_task_pt_regs(task));
	out[0] = saved->ax;
	out[1] = saved->dx;
	out[2] = saved->cx;
	out[3] = saved->bx;
	out[4] = saved->si;
	out[5] = saved->di;
	out[6] = saved->bp;
	out[7] = saved->sp;
	out[8] = saved->r8;
	out[9] = saved->r9;
	out[10] = saved->r10;
	out[11] = saved->r11;
	out[12] = saved->r12;
	out[13] = saved->r13;
	out[14] = saved->r14;
	out[15] = saved->r15;
	out[16] = saved->ip;
	return ((__s32)saved->orig_ax >= 0 ? SAMPLE_IN_SYSTEM_CALL : 0) |
	       ((__u16)saved->cs == USER_32_BIT_CS ? SAMPLE_32_BIT : 0);
}

/* Returns the system call number, or a negative value outside a system call. */
static __always_inline __s32 arch_get_system_call(struct task_struct *task,
						  const struct saved_registers *saved)
{
	return (__s32)saved->orig_ax;
}

#define ARCH_HAS_32_BIT_SIGNAL_FRAMES

/* Matches the end of struct sigcontext_32. Without SA_SIGINFO the frame has no stack_t. */
static __always_inline __u64 arch_read_32_bit_signal_frame_sp(struct task_struct *remote,
							      __u64 address)
{
	struct {
		__u32 cs, flags, sp, ss;
	} end;

	if (read_user(remote, &end, sizeof(end), address))
		return 0;
	return (__u16)end.cs == USER_32_BIT_CS && (__u16)end.ss == USER_SS ? end.sp : 0;
}

static __always_inline __u64 arch_get_thread_pointer(struct task_struct *task,
						     const struct thread_state *thread)
{
	return task->thread.fsbase;
}

/* Exec and arch_prctl() keep fsbase current. */
static __always_inline void arch_invalidate_thread_pointer(struct task_struct *task,
							   struct thread_state *thread)
{
}

/* Returns the address of the int3 that has just trapped, or pc if none precedes it. */
static __always_inline __u64 arch_rewind_breakpoint(struct task_struct *remote, __u64 pc)
{
	__u8 opcode = 0;

	read_user(remote, &opcode, sizeof(opcode), pc - 1);
	return pc - (opcode == 0xcc);
}

/*
 * The uretprobe trampoline is an int3, or from Linux 6.11 this code, by offset:
 *   0 push rax, 1 push rcx, 2 push r11, 4 mov, 11 syscall, 13 pop r11, 15 pop rcx, 16 ret
 */
enum { TRAMPOLINE_POP_R11 = 13, TRAMPOLINE_POP_RCX = 15, TRAMPOLINE_RET = 16 };

/* Completes the return of the function entered with entry_sp, if it has reached trampoline. */
static __always_inline void arch_restore_return_registers(struct sample_record *record,
							  __u64 trampoline, __u64 entry_sp,
							  __u64 return_address)
{
	__u64 caller_sp = entry_sp + (record->head.flags & SAMPLE_32_BIT ? 4 : 8);
	__u64 offset = record->registers[PC_REGISTER] - trampoline;
	__u64 pushed_size = caller_sp - record->registers[SP_REGISTER];

	if (offset > TRAMPOLINE_POP_R11 || (pushed_size && pushed_size != 8 * MIN(offset, 3)))
		return;
	record->registers[PC_REGISTER] = return_address;
	record->registers[SP_REGISTER] = caller_sp;
}

/* The system call removes the instance, and then stores the return address over the pushed rax. */
static __always_inline void arch_finish_trampoline(struct sample_record *record, __u64 trampoline,
						   struct task_struct *remote)
{
	__u64 offset = record->registers[PC_REGISTER] - trampoline;
	__u64 slot = record->registers[SP_REGISTER] + 8 * (offset < TRAMPOLINE_POP_RCX) +
		     8 * (offset < TRAMPOLINE_RET);
	__u64 return_address;

	if (offset < TRAMPOLINE_POP_R11 || offset > TRAMPOLINE_RET ||
	    read_user(remote, &return_address, sizeof(return_address), slot) ||
	    return_address == record->registers[0])
		return;
	record->registers[PC_REGISTER] = return_address;
	record->registers[SP_REGISTER] = slot + 8;
}
