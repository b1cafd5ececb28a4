#include "unwind/cfi/program.h"

#include <dwarf.h>

enum { MAX_REMEMBERED_ROWS = 16, PRIMARY_OPCODE = 0xc0, PRIMARY_OPERAND = 0x3f };

struct machine {
	const struct fde *fde;
	struct reader code;
	uint64_t location;
	struct row *row;
	struct row initial; /* the row after the CIE's instructions */
	size_t remembered_count;
	struct row remembered[MAX_REMEMBERED_ROWS];
};

static int32_t narrow_to_int32(struct machine *machine, uint64_t value)
{
	if ((int64_t)value != (int32_t)value)
		reader_fail(&machine->code);
	return (int32_t)value;
}

static uint64_t read_factored(struct machine *machine, bool is_signed)
{
	return reader_read_leb128(&machine->code, is_signed) * machine->fde->cie.data_alignment;
}

/* Skips an expression, and returns its offset in row.expressions. */
static uint64_t read_expression(struct machine *machine)
{
	uint64_t offset = machine->code.at - machine->row->expressions;

	reader_read_bytes(&machine->code, reader_read_uleb(&machine->code));
	return offset;
}

static void set_rule(struct machine *machine, uint64_t number, enum register_rule_kind kind,
		     uint64_t value)
{
	if (number < REGISTER_COUNT)
		row_set_rule(machine->row, number, kind, narrow_to_int32(machine, value));
}

static void clear_rule(struct machine *machine, uint64_t number)
{
	if (number < REGISTER_COUNT)
		machine->row->changed &= ~REGISTER_BIT(number);
}

static void restore_rule(struct machine *machine, uint64_t number)
{
	if (number < REGISTER_COUNT && (machine->initial.changed & REGISTER_BIT(number)))
		set_rule(machine, number, machine->initial.rules[number].kind,
			 machine->initial.rules[number].value);
	else
		clear_rule(machine, number);
}

static void read_cfa_register(struct machine *machine)
{
	uint64_t number = reader_read_uleb(&machine->code);

	machine->row->cfa_register = number < REGISTER_COUNT ? number : CFA_UNDEFINED;
}

/* Runs an instruction whose first operand is the register that it describes. */
static void run_register_instruction(struct machine *machine, uint8_t opcode)
{
	uint64_t number = reader_read_uleb(&machine->code);
	uint64_t other;

	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set_rule(machine, number, REGISTER_AT_OFFSET,
			 read_factored(machine, opcode == DW_CFA_offset_extended_sf));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		set_rule(machine, number, REGISTER_AT_OFFSET, -read_factored(machine, false));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		set_rule(machine, number, REGISTER_IS_OFFSET,
			 read_factored(machine, opcode == DW_CFA_val_offset_sf));
		break;
	case DW_CFA_restore_extended:
		restore_rule(machine, number);
		break;
	case DW_CFA_undefined:
		set_rule(machine, number, REGISTER_UNDEFINED, 0);
		break;
	case DW_CFA_same_value:
		clear_rule(machine, number);
		break;
	case DW_CFA_register:
		other = reader_read_uleb(&machine->code);
		set_rule(machine, number, REGISTER_IN_REGISTER,
			 other < REGISTER_COUNT ? other : REGISTER_COUNT);
		break;
	case DW_CFA_expression:
		set_rule(machine, number, REGISTER_AT_EXPRESSION, read_expression(machine));
		break;
	case DW_CFA_val_expression:
		set_rule(machine, number, REGISTER_IS_EXPRESSION, read_expression(machine));
		break;
	default:
		reader_fail(&machine->code);
	}
}

static void run_extended_instruction(struct machine *machine, uint8_t opcode)
{
	const struct cie *cie = &machine->fde->cie;
	struct reader *code = &machine->code;
	struct row *row = machine->row;

	switch (opcode) {
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* signatures are stripped from every address */
		break;
	case DW_CFA_set_loc:
		machine->location =
			cfi_read_pointer(machine->fde->section, code, cie->pointer_encoding);
		break;
	case DW_CFA_advance_loc1:
		machine->location += reader_read_u8(code) * cie->code_alignment;
		break;
	case DW_CFA_advance_loc2:
		machine->location += reader_read_u16(code) * cie->code_alignment;
		break;
	case DW_CFA_advance_loc4:
		machine->location += reader_read_u32(code) * cie->code_alignment;
		break;
	case DW_CFA_remember_state:
		if (machine->remembered_count < MAX_REMEMBERED_ROWS)
			machine->remembered[machine->remembered_count++] = *row;
		else
			reader_fail(code);
		break;
	case DW_CFA_restore_state:
		if (machine->remembered_count)
			*row = machine->remembered[--machine->remembered_count];
		else
			reader_fail(code);
		break;
	case DW_CFA_def_cfa:
		read_cfa_register(machine);
		/* fall through */
	case DW_CFA_def_cfa_offset:
		row->cfa_offset = narrow_to_int32(machine, reader_read_uleb(code));
		break;
	case DW_CFA_def_cfa_sf:
		read_cfa_register(machine);
		/* fall through */
	case DW_CFA_def_cfa_offset_sf:
		row->cfa_offset = narrow_to_int32(machine, read_factored(machine, true));
		break;
	case DW_CFA_def_cfa_register:
		read_cfa_register(machine);
		break;
	case DW_CFA_def_cfa_expression:
		row->cfa_register = CFA_IS_EXPRESSION;
		row->cfa_expression = narrow_to_int32(machine, read_expression(machine));
		break;
	case DW_CFA_GNU_args_size:
		reader_read_uleb(code);
		break;
	default:
		run_register_instruction(machine, opcode);
	}
}

static bool run_to_address(struct machine *machine, struct reader program, uint64_t address)
{
	machine->code = program;
	machine->location = machine->fde->start;
	while (reader_get_remaining(&machine->code) && machine->location <= address) {
		uint8_t opcode = reader_read_u8(&machine->code);
		uint8_t operand = opcode & PRIMARY_OPERAND;

		switch (opcode & PRIMARY_OPCODE) {
		case DW_CFA_advance_loc:
			machine->location += operand * machine->fde->cie.code_alignment;
			break;
		case DW_CFA_offset:
			set_rule(machine, operand, REGISTER_AT_OFFSET,
				 read_factored(machine, false));
			break;
		case DW_CFA_restore:
			restore_rule(machine, operand);
			break;
		default:
			run_extended_instruction(machine, opcode);
		}
	}
	return !machine->code.failed;
}

bool cfi_program_run(const struct fde *fde, uint64_t address, struct row *out)
{
	struct machine machine; /* too large to clear for every lookup */

	if (fde->cie.return_register >= REGISTER_COUNT)
		return false;
	row_init(out, CFA_UNDEFINED, 0, fde->cie.return_register);
	out->expressions = fde->section->bytes;
	out->is_signal_frame = fde->cie.is_signal_frame;
	machine.fde = fde;
	machine.row = out;
	machine.initial.changed = 0;
	machine.remembered_count = 0;
	if (!run_to_address(&machine, fde->cie.program, UINT64_MAX))
		return false;
	machine.initial.changed = out->changed;
	for (uint64_t remaining = out->changed; remaining;) {
		unsigned number = pop_lowest_register(&remaining);

		machine.initial.rules[number] = out->rules[number];
	}
	return run_to_address(&machine, fde->program, address);
}
