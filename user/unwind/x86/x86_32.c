#include "unwind/arch.h"
#include "unwind/x86/decode.h"

enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, EIP };

/* The handler's three arguments, a siginfo_t, and the head of a ucontext_t. */
enum { RT_FRAME_REGISTERS = 12 + 128 + 20 };

/* Position-independent code gets its address by calling a thunk, which is not treated as a call. */
static void decode_instruction(struct code *code, uint64_t address, struct instruction *out)
{
	static const uint8_t numbers[] = {EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI};

	x86_decode(code, address, numbers, out);
	if (out->flow != FLOW_CALL)
		return;

	const uint8_t *callee = code_peek_bytes(code, out->target);

	/* mov (%esp), %reg; ret */
	if (callee[0] == 0x8b && (callee[1] & 0xc7) == 0x04 && callee[2] == 0x24 &&
	    callee[3] == 0xc3) {
		out->flow = FLOW_THUNK_CALL;
		out->clobbered = REGISTER_BIT(callee[1] >> 3);
	}
}

const struct arch arch_x86_32 = {
	.word_size = 4,
	.sp = ESP,
	.fp = EBP,
	.pc = EIP,
	.return_register = EIP,
	.preserved = 1 << EBX | 1 << ESI | 1 << EDI,
	.input_indices = (const uint8_t[]){0, 2, 1, 3, 7, 6, 4, 5, 16},
	.exception_registers = 1 << EAX | 1 << EDX,
	.address_bits = {32},
	/* mov $173, %eax; int $0x80. For old-style handlers: pop %eax; mov $119, %eax; int $0x80 */
	.signal_trampolines = {{"\xb8\xad\0\0\0\xcd\x80", 7, 0, RT_FRAME_REGISTERS},
			       {"\x58\xb8\x77\0\0\0\xcd\x80", 8, 4, 0}},
	.context_indices = (const uint8_t[]){11, 10, 9, 8, 7, 6, 5, 4, 14},
	.instruction_alignment = 1,
	.call_sizes = {5, 2, 3, 6, 4, 7},
	.decode = decode_instruction,
	.may_start_function = x86_may_start_function,
};
