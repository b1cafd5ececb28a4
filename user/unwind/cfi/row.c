#include "unwind/cfi/row.h"

#include <assert.h>

#include "unwind/arch.h"
#include "unwind/cfi/expression.h"

void row_init_frame_pointer(struct row *row, const struct arch *arch)
{
	row_init(row, arch->fp, 2 * arch->word_size, arch->return_register);
	row_set_rule(row, arch->return_register, REGISTER_AT_OFFSET, -arch->word_size);
	row_set_rule(row, arch->fp, REGISTER_AT_OFFSET, -2 * arch->word_size);
	for (uint64_t remaining = arch->preserved; remaining;)
		row_set_rule(row, pop_lowest_register(&remaining), REGISTER_UNDEFINED, 0);
}

static bool evaluate_expression(const struct row *row, int32_t offset,
				struct expression_context *context, const uint64_t *first,
				uint64_t *out)
{
	enum { MAX_ULEB_SIZE = 10 };
	const uint8_t *encoded = row->expressions + offset;

	assert(encoded);
	/* The CFI parser checked the size and the bytes against the end of their entry. */
	struct reader size = reader_make(encoded, MAX_ULEB_SIZE);
	uint64_t length = reader_read_uleb(&size);

	return expression_evaluate(reader_make(size.at, length), context, first, out);
}

static bool find_cfa(const struct row *row, struct expression_context *context, uint64_t *cfa)
{
	if (row->cfa_register == CFA_IS_EXPRESSION)
		return evaluate_expression(row, row->cfa_expression, context, nullptr, cfa);
	if (!registers_get(context->registers, row->cfa_register, cfa))
		return false;
	*cfa = stack_wrap_address(context->memory, *cfa + row->cfa_offset);
	if (row->is_cfa_saved && !stack_read_word(context->memory, *cfa, cfa))
		return false;
	*cfa = stack_wrap_address(context->memory, *cfa + row->cfa_addend);
	return true;
}

static bool recover_register(const struct row *row, struct register_rule rule, uint64_t cfa,
			     struct expression_context *context, uint64_t *out)
{
	struct stack_memory *memory = context->memory;
	uint64_t address;

	memory->fault = STACK_BAD_UNWIND_INFO;
	switch (rule.kind) {
	case REGISTER_AT_OFFSET:
		return stack_read_word(memory, stack_wrap_address(memory, cfa + rule.value), out);
	case REGISTER_IS_OFFSET:
		*out = stack_wrap_address(memory, cfa + rule.value);
		return true;
	case REGISTER_IN_REGISTER:
		return registers_get(context->registers, rule.value, out);
	case REGISTER_AT_BASE:
		return registers_get(context->registers, rule.base, &address) &&
		       stack_read_word(memory, stack_wrap_address(memory, address + rule.value),
				       out);
	case REGISTER_AT_EXPRESSION:
		return evaluate_expression(row, rule.value, context, &cfa, &address) &&
		       stack_read_word(memory, address, out);
	case REGISTER_IS_EXPRESSION:
		return evaluate_expression(row, rule.value, context, &cfa, out);
	default:
		return false;
	}
}

bool row_apply(const struct row *row, unsigned sp_register, struct expression_context *context,
	       struct registers *caller)
{
	uint64_t cfa, value;

	context->memory->fault = STACK_BAD_UNWIND_INFO;
	if (!find_cfa(row, context, &cfa))
		return false;
	*caller = *context->registers;
	registers_set(caller, sp_register, cfa);
	for (uint64_t remaining = row->changed; remaining;) {
		unsigned number = pop_lowest_register(&remaining);

		if (recover_register(row, row->rules[number], cfa, context, &value))
			registers_set(caller, number, value);
		else if (number == sp_register || number == row->return_register)
			return false;
		else
			registers_invalidate(caller, number);
	}
	context->memory->fault = STACK_BAD_UNWIND_INFO;
	return registers_get(caller, row->return_register, &value);
}
