#include "unwind/arch.h"
#include "unwind/inference/machine_code.h"

enum { IP0 = 16, IP1, X19 = 19, FP = 29, LR, SP, PC, ZERO = SP };

/* A siginfo_t, the head of a ucontext_t, and the fault's address. */
enum { SIGNAL_FRAME_REGISTERS = 128 + 176 + 8 };

#define NOP 0xd503201fU
#define PUSH_IP0_AND_LR 0xa9bf7bf0U

static uint32_t get_bits(uint32_t word, unsigned first, unsigned count)
{
	return word >> first & ((1U << count) - 1);
}

static int32_t get_signed_bits(uint32_t word, unsigned first, unsigned count)
{
	return (int32_t)(word << (32 - first - count)) >> (32 - count);
}

static uint32_t read_word(struct code *code, uint64_t address)
{
	uint32_t word;

	memcpy(&word, code_peek_bytes(code, address), sizeof(word));
	return word;
}

static void clobber_register(struct instruction *out, unsigned number)
{
	if (number != ZERO)
		out->clobbered |= REGISTER_BIT(number);
}

static void decode_register_branch(struct code *code, uint64_t address, uint32_t word,
				   struct instruction *out)
{
	enum { BR, BLR, RET };
	unsigned operation = get_bits(word, 21, 3), target = get_bits(word, 5, 5);

	if (operation == BLR) {
		out->flow = FLOW_INDIRECT_CALL;
	} else if (operation == RET) {
		out->flow = FLOW_RETURN;
	} else if (operation == BR && target != IP0 && target != IP1) {
		out->flow = FLOW_INDIRECT_JUMP;
	} else if (operation == BR) {
		/* IP0 and IP1 are used by PLTs and tail calls. The PLT header has pushed a pair. */
		out->flow = FLOW_RETURN;
		if (read_word(code, address - 16) == PUSH_IP0_AND_LR)
			instruction_add_effect(out, EFFECT_SET, SP, SP, 16);
	} else {
		out->flow = FLOW_STOP;
	}
}

static void decode_control(struct code *code, uint64_t address, uint32_t word,
			   struct instruction *out)
{
	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		out->flow = get_bits(word, 31, 1) ? FLOW_CALL : FLOW_JUMP;
		out->target = address + 4 * get_signed_bits(word, 0, 26);
	} else if ((word & 0x7c000000) == 0x34000000 || word >> 24 == 0x54) { /* cbz, tbz, b.cond */
		out->flow = FLOW_BRANCH;
		out->target =
			address + 4 * get_signed_bits(word, 5, get_bits(word, 25, 1) ? 14 : 19);
	} else if (word >> 25 == 0x6b) {
		decode_register_branch(code, address, word, out);
	} else if (word >> 24 == 0xd4) { /* svc, or a trap */
		out->flow = (word & 0xe0001f) == 1 ? FLOW_SYSTEM_CALL : FLOW_STOP;
		clobber_register(out, 0);
	} else if (word == NOP) {
		out->flow = FLOW_PADDING;
	} else if (get_bits(word, 21, 1)) { /* mrs */
		clobber_register(out, get_bits(word, 0, 5));
	}
}

/* Adds a load or store of one register. Only 64-bit general registers are tracked. */
static void add_transfer(struct instruction *out, uint32_t word, unsigned number, bool is_load,
			 bool is_64_bit, int32_t offset)
{
	if (get_bits(word, 26, 1) || number == ZERO)
		return;
	if (is_64_bit)
		instruction_add_effect(out, is_load ? EFFECT_LOAD : EFFECT_STORE, number,
				       get_bits(word, 5, 5), offset);
	else if (is_load)
		clobber_register(out, number);
}

static void decode_pair(uint32_t word, struct instruction *out)
{
	enum { POST_INDEX = 1 };
	unsigned size = get_bits(word, 30, 2), base = get_bits(word, 5, 5),
		 mode = get_bits(word, 23, 2);
	unsigned first = get_bits(word, 0, 5), second = get_bits(word, 10, 5);
	bool is_load = get_bits(word, 22, 1);
	int32_t offset =
		get_signed_bits(word, 15, 7) * (4 << (get_bits(word, 26, 1) ? size : size / 2));
	int32_t access_offset = mode == POST_INDEX ? 0 : offset;

	/* The base must be read before it is overwritten. */
	if (first == base)
		add_transfer(out, word, second, is_load, size == 2, access_offset + 8);
	add_transfer(out, word, first, is_load, size == 2, access_offset);
	if (first != base)
		add_transfer(out, word, second, is_load, size == 2, access_offset + 8);
	if (mode & 1)
		instruction_add_effect(out, EFFECT_SET, base, base, offset);
}

static void decode_memory(uint32_t word, struct instruction *out)
{
	enum { POST_INDEX = 1, PREFETCH = 2 };
	unsigned number = get_bits(word, 0, 5), base = get_bits(word, 5, 5),
		 operation = get_bits(word, 22, 2);
	bool is_64_bit = get_bits(word, 30, 2) == 3;

	if (get_bits(word, 28, 2) == 2) {
		decode_pair(word, out);
	} else if (get_bits(word, 28, 2) != 3) { /* exclusive and ordered ones, and literals */
		add_transfer(out, word, number, get_bits(word, 22, 1) || get_bits(word, 28, 1),
			     false, 0);
	} else if (is_64_bit && operation == PREFETCH) {
		return;
	} else if (get_bits(word, 24, 1)) {
		add_transfer(out, word, number, operation, is_64_bit,
			     (int32_t)get_bits(word, 10, 12) * 8);
	} else if (get_bits(word, 21, 1)) { /* indexed by a register, or atomic */
		add_transfer(out, word, number, operation || !get_bits(word, 10, 2), false, 0);
	} else {
		int32_t offset = get_signed_bits(word, 12, 9);

		add_transfer(out, word, number, operation, is_64_bit,
			     get_bits(word, 10, 2) == POST_INDEX ? 0 : offset);
		if (get_bits(word, 10, 1))
			instruction_add_effect(out, EFFECT_SET, base, base, offset);
	}
}

/* A large frame's size is loaded into a register shortly before `add sp, sp, REGISTER`. */
static void decode_large_adjustment(struct code *code, uint64_t address, uint32_t word,
				    struct instruction *out)
{
	enum { LOOK_BACK = 8 * 4 };

	for (uint64_t distance = 4; get_bits(word, 5, 5) == SP && distance <= LOOK_BACK;
	     distance += 4) {
		uint32_t earlier = read_word(code, address - distance);
		int32_t size = (int32_t)get_bits(earlier, 5, 16);

		if (get_bits(earlier, 0, 5) != get_bits(word, 16, 5))
			continue;
		if ((earlier & 0xffe00000) != 0xd2800000) /* movz */
			break;
		instruction_add_effect(out, EFFECT_SET, SP, SP,
				       get_bits(word, 30, 1) ? -size : size);
		return;
	}
	out->clobbered = REGISTER_BIT(SP);
}

static void decode_arithmetic(struct code *code, uint64_t address, uint32_t word,
			      struct instruction *out)
{
	unsigned result = get_bits(word, 0, 5);

	if ((word & 0xbf800000) == 0x91000000) { /* add or sub of a constant, and mov with sp */
		int32_t amount = (int32_t)get_bits(word, 10, 12) << 12 * get_bits(word, 22, 1);

		instruction_add_effect(out, EFFECT_SET, result, get_bits(word, 5, 5),
				       get_bits(word, 30, 1) ? -amount : amount);
	} else if ((word & 0xffe0ffe0) == 0xaa0003e0 && result != ZERO &&
		   get_bits(word, 16, 5) != ZERO) {
		instruction_add_effect(out, EFFECT_SET, result, get_bits(word, 16, 5), 0); /* mov */
	} else if ((word & 0xbfe0001f) == 0x8b20001f) {
		decode_large_adjustment(code, address, word, out);
	} else if ((word & 0xff80001f) == 0x9200001f) { /* and sp, ... */
		out->clobbered = REGISTER_BIT(SP);
	} else if ((word & 0x1fe00000) != 0x1a400000) { /* ccmp has flags in the Rd field */
		clobber_register(out, result);
	}
}

static void decode_instruction(struct code *code, uint64_t address, struct instruction *out)
{
	uint32_t word = read_word(code, address);

	if (!get_bits(word, 25, 4))
		return;
	out->flow = FLOW_NEXT;
	if (get_bits(word, 26, 3) == 5)
		decode_control(code, address, word, out);
	else if (get_bits(word, 27, 1) && !get_bits(word, 25, 1))
		decode_memory(word, out);
	else if (get_bits(word, 26, 3) == 4 || get_bits(word, 25, 3) == 5)
		decode_arithmetic(code, address, word, out);
	else if ((word & 0xffa0f81f) == 0x0420501f) /* addvl or addpl to sp */
		out->clobbered = REGISTER_BIT(SP);
}

static bool may_start_function(struct code *code, uint64_t address)
{
	struct instruction before;

	code_decode(code, address - 4, &before);
	return before.flow == FLOW_PADDING || before.flow >= FLOW_CALL;
}

const struct arch arch_arm64 = {
	.word_size = 8,
	.sp = SP,
	.fp = FP,
	.pc = PC,
	.return_register = LR,
	.preserved = REGISTER_BIT(FP) - REGISTER_BIT(X19),
	.address_bits = {48, 47, 42, 39},
	/* mov x8, #139; svc #0 */
	.signal_trampolines = {{"\x68\x11\x80\xd2\x01\0\0\xd4", 8, 0, SIGNAL_FRAME_REGISTERS}},
	.instruction_alignment = 4,
	.call_sizes = {4},
	.decode = decode_instruction,
	.may_start_function = may_start_function,
};
