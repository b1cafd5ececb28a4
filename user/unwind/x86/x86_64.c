#include "unwind/arch.h"
#include "unwind/x86/decode.h"

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP };

enum { UCONTEXT_REGISTERS = 40 };

static void decode_instruction(struct code *code, uint64_t address, struct instruction *out)
{
	static const uint8_t numbers[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
					  R8,  R9,  R10, R11, R12, R13, R14, R15};

	x86_decode(code, address, numbers, out);
}

const struct arch arch_x86_64 = {
	.word_size = 8,
	.sp = RSP,
	.fp = RBP,
	.pc = RIP,
	.return_register = RIP,
	.preserved = 1 << RBX | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
	.exception_registers = 1 << RAX | 1 << RDX,
	.address_bits = {64},
	/* mov $15, %rax or %eax; syscall */
	.signal_trampolines = {{"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9, 0, UCONTEXT_REGISTERS},
			       {"\xb8\x0f\0\0\0\x0f\x05", 7, 0, UCONTEXT_REGISTERS}},
	.context_indices =
		(const uint8_t[]){13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16},
	.instruction_alignment = 1,
	.call_sizes = {5, 2, 3, 6, 4, 7},
	.decode = decode_instruction,
	.may_start_function = x86_may_start_function,
};
