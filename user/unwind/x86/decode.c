#include "unwind/x86/decode.h"

#include <Zydis/Zydis.h>

#include "unwind/arch.h"

struct x86_instruction {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]; /* the explicit ones come first */
};

struct decoder {
	const struct x86_instruction *input;
	const struct arch *arch;
	const uint8_t *numbers;
	struct instruction *out;
};

/* Returns false if the bytes at `address` are not an instruction. */
static bool read_instruction(struct code *code, uint64_t address, struct x86_instruction *out)
{
	bool is_64_bit = code->arch->word_size == 8;
	const uint8_t *bytes = code_peek_bytes(code, address);
	ZydisDecoder decoder;
	ZydisDecoderContext context;

	/* Two zero bytes encode an `add` that no compiler emits. */
	if (!(bytes[0] | bytes[1]))
		return false;
	ZydisDecoderInit(&decoder,
			 is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
		       &decoder, &context, bytes, ZYDIS_MAX_INSTRUCTION_LENGTH, &out->info)) &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, &out->info,
						       out->operands, out->info.operand_count));
}

/* Returns the DWARF number of the general register that contains `reg`, or NO_REGISTER. */
static unsigned get_enclosing_number(const struct decoder *decoder, ZydisRegister reg)
{
	ZydisRegister enclosing = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

	if (ZydisRegisterGetClass(enclosing) != ZYDIS_REGCLASS_GPR64)
		return NO_REGISTER;
	return decoder->numbers[ZydisRegisterGetId(enclosing)];
}

/* Returns the DWARF number of `reg` if it is a word-sized general register, or NO_REGISTER. */
static unsigned get_word_number(const struct decoder *decoder, ZydisRegister reg)
{
	ZydisRegisterClass word_class =
		decoder->arch->word_size == 8 ? ZYDIS_REGCLASS_GPR64 : ZYDIS_REGCLASS_GPR32;

	if (ZydisRegisterGetClass(reg) != word_class)
		return NO_REGISTER;
	return decoder->numbers[ZydisRegisterGetId(reg)];
}

static unsigned get_operand_number(const struct decoder *decoder,
				   const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ?
		       get_word_number(decoder, operand->reg.value) :
		       NO_REGISTER;
}

/* Returns the base register's number if `operand` is [base + displacement], or NO_REGISTER. */
static unsigned get_base_number(const struct decoder *decoder, const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
	    operand->mem.index != ZYDIS_REGISTER_NONE ||
	    operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
		return NO_REGISTER;
	return get_word_number(decoder, operand->mem.base);
}

/* Returns the set of general registers that the instruction may write, explicitly or not. */
static uint64_t get_written_registers(const struct decoder *decoder)
{
	uint64_t written = 0;

	for (size_t i = 0; i < decoder->input->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoder->input->operands[i];
		unsigned number = NO_REGISTER;

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			number = get_enclosing_number(decoder, operand->reg.value);
		/* Zydis 4.0 does not list the pointers that `cmps` and `scas` advance. */
		else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
			 decoder->input->info.meta.category == ZYDIS_CATEGORY_STRINGOP)
			number = get_enclosing_number(decoder, operand->mem.base);
		if (number != NO_REGISTER)
			written |= REGISTER_BIT(number);
	}
	return written;
}

static void adjust_sp(struct decoder *decoder, int word_count)
{
	const struct arch *arch = decoder->arch;

	instruction_add_effect(decoder->out, EFFECT_SET, arch->sp, arch->sp,
			       word_count * arch->word_size);
}

static void add_push(struct decoder *decoder, unsigned number)
{
	const struct arch *arch = decoder->arch;

	instruction_add_effect(decoder->out, EFFECT_STORE, number, arch->sp, -arch->word_size);
	adjust_sp(decoder, -1);
}

static void add_pop(struct decoder *decoder, unsigned number)
{
	if (number != NO_REGISTER)
		instruction_add_effect(decoder->out, EFFECT_LOAD, number, decoder->arch->sp, 0);
	if (number != decoder->arch->sp)
		adjust_sp(decoder, 1);
}

static bool decode_push_or_pop(struct decoder *decoder)
{
	const struct arch *arch = decoder->arch;
	const ZydisDecodedOperand *operand = &decoder->input->operands[0];

	switch (decoder->input->info.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		if (get_base_number(decoder, operand) != arch->sp) {
			add_push(decoder, get_operand_number(decoder, operand));
			return true;
		}
		/* The pc is not tracked, so its number serves as a temporary register. */
		instruction_add_effect(decoder->out, EFFECT_LOAD, arch->pc, arch->sp,
				       (int32_t)operand->mem.disp.value);
		add_push(decoder, arch->pc);
		return true;
	case ZYDIS_MNEMONIC_POP:
		add_pop(decoder, get_operand_number(decoder, operand));
		return true;
	case ZYDIS_MNEMONIC_PUSHFD:
	case ZYDIS_MNEMONIC_PUSHFQ:
		add_push(decoder, NO_REGISTER);
		return true;
	case ZYDIS_MNEMONIC_POPFD:
	case ZYDIS_MNEMONIC_POPFQ:
		add_pop(decoder, NO_REGISTER);
		return true;
	case ZYDIS_MNEMONIC_LEAVE:
		instruction_add_effect(decoder->out, EFFECT_SET, arch->sp, arch->fp, 0);
		add_pop(decoder, arch->fp);
		return true;
	default:
		return false;
	}
}

/* Adds an effect unless `number` or `base` is NO_REGISTER. Returns whether it did. */
static bool try_add_effect(struct decoder *decoder, enum effect_kind kind, unsigned number,
			   unsigned base, int64_t offset)
{
	if (number == NO_REGISTER || base == NO_REGISTER || offset != (int32_t)offset)
		return false;
	instruction_add_effect(decoder->out, kind, number, base, (int32_t)offset);
	return true;
}

/* Adds an effect between the operands `reg` and `memory`, if they have those types. */
static bool try_add_memory_effect(struct decoder *decoder, enum effect_kind kind,
				  const ZydisDecodedOperand *reg, const ZydisDecodedOperand *memory)
{
	return memory->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       try_add_effect(decoder, kind, get_operand_number(decoder, reg),
			      get_base_number(decoder, memory), memory->mem.disp.value);
}

/* Decodes moves of words and additions of constants. */
static bool decode_move(struct decoder *decoder)
{
	ZydisMnemonic mnemonic = decoder->input->info.mnemonic;
	const ZydisDecodedOperand *destination = &decoder->input->operands[0];
	const ZydisDecodedOperand *source = &decoder->input->operands[1];

	switch (mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		return try_add_effect(decoder, EFFECT_SET, get_operand_number(decoder, destination),
				      get_operand_number(decoder, source), 0) ||
		       try_add_memory_effect(decoder, EFFECT_LOAD, destination, source) ||
		       try_add_memory_effect(decoder, EFFECT_STORE, source, destination);
	case ZYDIS_MNEMONIC_LEA:
		return try_add_memory_effect(decoder, EFFECT_SET, destination, source);
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB: {
		unsigned number = get_operand_number(decoder, destination);

		return source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		       try_add_effect(decoder, EFFECT_SET, number, number,
				      mnemonic == ZYDIS_MNEMONIC_ADD ? source->imm.value.s :
								       -source->imm.value.s);
	}
	default:
		return false;
	}
}

static void decode_effects(struct decoder *decoder)
{
	bool is_word_sized = decoder->input->info.operand_width == 8 * decoder->arch->word_size;

	if (!is_word_sized || !(decode_push_or_pop(decoder) || decode_move(decoder)))
		decoder->out->clobbered = get_written_registers(decoder);
}

/* 32-bit assemblers pad with `lea 0(%esi), %esi`. */
static bool is_padding_lea(const struct decoder *decoder)
{
	const ZydisDecodedOperand *operands = decoder->input->operands;
	unsigned number = get_operand_number(decoder, &operands[0]);

	return number != NO_REGISTER && number == get_base_number(decoder, &operands[1]) &&
	       !operands[1].mem.disp.value;
}

/* A switch jumps through a register or an indexed table; a PLT entry through one GOT slot. */
static bool is_got_slot(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       operand->mem.index == ZYDIS_REGISTER_NONE &&
	       (operand->mem.base == ZYDIS_REGISTER_NONE ||
		operand->mem.base == ZYDIS_REGISTER_RIP || operand->mem.base == ZYDIS_REGISTER_EBX);
}

static enum flow get_flow(const struct decoder *decoder)
{
	const ZydisDecodedInstruction *info = &decoder->input->info;
	bool is_direct = info->raw.imm[0].is_relative;

	if (info->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
	    info->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return FLOW_STOP;
	switch (info->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return is_direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_JMP:
		if (is_direct)
			return FLOW_JUMP;
		return is_got_slot(&decoder->input->operands[0]) ? FLOW_RETURN : FLOW_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return FLOW_STOP;
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
		return FLOW_SYSTEM_CALL;
	case ZYDIS_MNEMONIC_NOP:
		return FLOW_PADDING;
	case ZYDIS_MNEMONIC_LEA:
		return is_padding_lea(decoder) ? FLOW_PADDING : FLOW_NEXT;
	default:
		return is_direct ? FLOW_BRANCH : FLOW_NEXT;
	}
}

/* A PLT's head pushes the GOT's second word, and jumps through its third to the lazy resolver. */
static bool enters_resolver(struct code *code, uint64_t address, const struct x86_instruction *jump)
{
	const ZydisDecodedOperand *target = &jump->operands[0];
	struct x86_instruction push;

	if (jump->info.mnemonic != ZYDIS_MNEMONIC_JMP || target->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return false;

	/* A rip-relative displacement counts from the end of its instruction. */
	int64_t displacement = target->mem.disp.value +
			       (target->mem.base == ZYDIS_REGISTER_RIP ? jump->info.length : 0);

	for (int size = 2; size <= 6; size += 4) {
		const ZydisDecodedOperand *pushed = &push.operands[0];

		if (read_instruction(code, address - size, &push) && push.info.length == size &&
		    push.info.mnemonic == ZYDIS_MNEMONIC_PUSH &&
		    pushed->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    pushed->mem.base == target->mem.base &&
		    displacement - pushed->mem.disp.value == code->arch->word_size)
			return true;
	}
	return false;
}

void x86_decode(struct code *code, uint64_t address, const uint8_t *numbers,
		struct instruction *out)
{
	struct x86_instruction input;
	struct decoder decoder = {
		.input = &input, .arch = code->arch, .numbers = numbers, .out = out};

	if (!read_instruction(code, address, &input))
		return;
	out->size = input.info.length;
	out->flow = get_flow(&decoder);
	if (input.info.raw.imm[0].is_relative)
		out->target = address + out->size + input.info.raw.imm[0].value.s;
	if (out->flow == FLOW_CALL && out->target == address + out->size &&
	    code->arch->word_size == 4) {
		out->flow = FLOW_NEXT; /* the next instruction pops the return address */
		add_push(&decoder, NO_REGISTER);
	} else if (enters_resolver(code, address, &input)) {
		out->flow = FLOW_RETURN;
		adjust_sp(&decoder, 2);
	} else if (out->flow == FLOW_SYSTEM_CALL) {
		/* The kernel restores sp, and returns its result in ax. */
		out->clobbered = (get_written_registers(&decoder) & ~REGISTER_BIT(code->arch->sp)) |
				 REGISTER_BIT(numbers[ZydisRegisterGetId(ZYDIS_REGISTER_RAX)]);
	} else if (out->flow == FLOW_NEXT) {
		decode_effects(&decoder);
	}
}

bool x86_may_start_function(struct code *code, uint64_t address)
{
	const uint8_t *end = code_peek_bytes(code, address - 8) + 8;
	/* Common last bytes of `mov %reg, %reg` are also instructions of their own. */
	bool is_in_move = end[-2] == 0x89 || end[-2] == 0x8b;

	if (!is_in_move &&
	    (end[-1] == 0xc3 || end[-1] == 0xcc || end[-1] == 0x90 || end[-1] == 0xf4))
		return true;
	if (end[-5] == 0xe8 || end[-5] == 0xe9 || end[-2] == 0xeb ||
	    (end[-2] == 0x0f && end[-1] == 0x0b) || (end[-2] == 0xff && (end[-1] & 0xf8) == 0xe0) ||
	    (end[-6] == 0xff && (end[-5] | 0x30) == 0x35))
		return true;
	/* Longer padding ends in a zero, and at an aligned address. */
	return !end[-1] && address % 8 == 0;
}
