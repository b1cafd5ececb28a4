#include "unwind/cfi/expression.h"

#include <dwarf.h>

enum { MAX_DEPTH = 64, MAX_OPERATIONS = 512 };

struct evaluator {
	struct expression_context *context;
	const uint8_t *start;
	struct reader code; /* any failure is recorded here */
	size_t depth;
	uint64_t stack[MAX_DEPTH];
};

static uint64_t fail_evaluation(struct evaluator *evaluator)
{
	reader_fail(&evaluator->code);
	return 0;
}

static void push_value(struct evaluator *evaluator, uint64_t value)
{
	if (evaluator->depth == MAX_DEPTH)
		fail_evaluation(evaluator);
	else
		evaluator->stack[evaluator->depth++] =
			stack_wrap_address(evaluator->context->memory, value);
}

static uint64_t pop_value(struct evaluator *evaluator)
{
	return evaluator->depth ? evaluator->stack[--evaluator->depth] : fail_evaluation(evaluator);
}

static uint64_t peek_value(struct evaluator *evaluator, size_t below)
{
	return below < evaluator->depth ? evaluator->stack[evaluator->depth - 1 - below] :
					  fail_evaluation(evaluator);
}

static int64_t convert_to_signed(const struct evaluator *evaluator, uint64_t value)
{
	return evaluator->context->memory->word_size == 8 ? (int64_t)value : (int32_t)value;
}

static uint64_t read_register(struct evaluator *evaluator, uint64_t number)
{
	uint64_t value;

	return registers_get(evaluator->context->registers, number, &value) ?
		       value :
		       fail_evaluation(evaluator);
}

static uint64_t load_memory(struct evaluator *evaluator, size_t size)
{
	uint64_t address = pop_value(evaluator), value;

	if (evaluator->code.failed || size > sizeof(value) ||
	    !stack_read(evaluator->context->memory, address, size, &value))
		return fail_evaluation(evaluator);
	return value;
}

static void run_branch(struct evaluator *evaluator, bool taken)
{
	struct reader *code = &evaluator->code;
	int16_t distance = (int16_t)reader_read_u16(code);

	if (!taken || code->failed)
		return;
	if (distance < evaluator->start - code->at || distance > code->end - code->at)
		fail_evaluation(evaluator);
	else
		code->at += distance;
}

/* Moves the top value below the next `count` - 1 values. */
static void rotate_stack(struct evaluator *evaluator, size_t count)
{
	if (evaluator->depth < count) {
		fail_evaluation(evaluator);
		return;
	}

	uint64_t *first = evaluator->stack + evaluator->depth - count;
	uint64_t top = first[count - 1];

	memmove(first + 1, first, (count - 1) * sizeof(*first));
	*first = top;
}

static uint64_t run_binary_operation(struct evaluator *evaluator, uint8_t opcode)
{
	uint64_t right = pop_value(evaluator), left = pop_value(evaluator);
	int64_t signed_right = convert_to_signed(evaluator, right),
		signed_left = convert_to_signed(evaluator, left);

	switch (opcode) {
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_div:
		if (!signed_right)
			return fail_evaluation(evaluator);
		return signed_right == -1 ? -left : (uint64_t)(signed_left / signed_right);
	case DW_OP_mod:
		return right ? left % right : fail_evaluation(evaluator);
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_shra:
		return signed_left >> MIN(right, 63);
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_lt:
		return signed_left < signed_right;
	case DW_OP_le:
		return signed_left <= signed_right;
	case DW_OP_gt:
		return signed_left > signed_right;
	case DW_OP_ge:
		return signed_left >= signed_right;
	default:
		return fail_evaluation(evaluator);
	}
}

/* DW_OP_const1u to DW_OP_const8s: the size doubles every second opcode, and odd ones are signed. */
static uint64_t read_constant(struct reader *code, uint8_t opcode)
{
	size_t size = 1U << ((opcode - DW_OP_const1u) / 2);
	uint64_t sign = opcode % 2 ? UINT64_C(1) << (8 * size - 1) : 0;

	return (reader_read_unsigned(code, size) ^ sign) - sign;
}

/* Consumes the operands of `opcode`, and returns the value to push. */
static uint64_t compute_value(struct evaluator *evaluator, uint8_t opcode)
{
	const struct expression_context *context = evaluator->context;
	struct reader *code = &evaluator->code;
	uint64_t value;

	switch (opcode) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return opcode - DW_OP_lit0;
	case DW_OP_const1u ... DW_OP_const8s:
		return read_constant(code, opcode);
	case DW_OP_constu:
	case DW_OP_consts:
		return reader_read_leb128(code, opcode == DW_OP_consts);
	case DW_OP_addr:
		return reader_read_unsigned(code, context->memory->word_size) + context->bias;
	case DW_OP_reg0 ... DW_OP_reg31:
		return read_register(evaluator, opcode - DW_OP_reg0);
	case DW_OP_regx:
		return read_register(evaluator, reader_read_uleb(code));
	case DW_OP_breg0 ... DW_OP_breg31:
		value = read_register(evaluator, opcode - DW_OP_breg0);
		return value + reader_read_sleb(code);
	case DW_OP_bregx:
		value = read_register(evaluator, reader_read_uleb(code));
		return value + reader_read_sleb(code);
	case DW_OP_dup:
		return peek_value(evaluator, 0);
	case DW_OP_over:
		return peek_value(evaluator, 1);
	case DW_OP_pick:
		return peek_value(evaluator, reader_read_u8(code));
	case DW_OP_deref:
		return load_memory(evaluator, context->memory->word_size);
	case DW_OP_deref_size:
		return load_memory(evaluator, reader_read_u8(code));
	case DW_OP_abs:
		value = pop_value(evaluator);
		return convert_to_signed(evaluator, value) < 0 ? -value : value;
	case DW_OP_neg:
		return -pop_value(evaluator);
	case DW_OP_not:
		return ~pop_value(evaluator);
	case DW_OP_plus_uconst:
		value = pop_value(evaluator);
		return value + reader_read_uleb(code);
	default:
		return run_binary_operation(evaluator, opcode);
	}
}

static void run_operation(struct evaluator *evaluator, uint8_t opcode)
{
	switch (opcode) {
	case DW_OP_nop:
		break;
	case DW_OP_drop:
		pop_value(evaluator);
		break;
	case DW_OP_swap:
		rotate_stack(evaluator, 2);
		break;
	case DW_OP_rot:
		rotate_stack(evaluator, 3);
		break;
	case DW_OP_skip:
		run_branch(evaluator, true);
		break;
	case DW_OP_bra:
		run_branch(evaluator, pop_value(evaluator));
		break;
	default:
		push_value(evaluator, compute_value(evaluator, opcode));
	}
}

bool expression_evaluate(struct reader code, struct expression_context *context,
			 const uint64_t *first, uint64_t *out)
{
	struct evaluator evaluator; /* its stack needs no clearing */

	evaluator.context = context;
	evaluator.start = code.at;
	evaluator.code = code;
	evaluator.depth = 0;
	context->memory->fault = STACK_BAD_UNWIND_INFO;
	if (first)
		push_value(&evaluator, *first);
	for (int count = 0; reader_get_remaining(&evaluator.code); count++, context->operations++) {
		if (count == MAX_OPERATIONS)
			return false;
		run_operation(&evaluator, reader_read_u8(&evaluator.code));
	}
	*out = pop_value(&evaluator);
	return !evaluator.code.failed;
}
