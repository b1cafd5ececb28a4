/* A row maps a frame's registers to its caller's. CFI and inference both produce rows. */
#pragma once

#include <stdint.h>

/* DWARF register numbers. Rules for higher numbers, the vector registers, are dropped. */
enum { REGISTER_COUNT = 33 };

#define REGISTER_BIT(number) (UINT64_C(1) << (number))

/* Removes and returns the lowest register number in `set`, which must not be empty. */
static inline unsigned pop_lowest_register(uint64_t *set)
{
	unsigned number = __builtin_ctzll(*set);

	*set &= *set - 1;
	return number;
}

enum register_rule_kind {
	REGISTER_UNDEFINED,
	REGISTER_AT_OFFSET, /* saved at CFA + value */
	REGISTER_IS_OFFSET, /* equal to CFA + value */
	REGISTER_IN_REGISTER,
	REGISTER_AT_BASE,	/* saved at base + value, as in a realigned frame */
	REGISTER_AT_EXPRESSION, /* value is an offset in `expressions` */
	REGISTER_IS_EXPRESSION,
};

struct register_rule {
	uint8_t kind; /* enum register_rule_kind */
	uint8_t base;
	int32_t value;
};

enum { CFA_IS_EXPRESSION = 0xfe, CFA_UNDEFINED = 0xff };

enum row_certainty : uint8_t {
	ROW_CERTAIN, /* from CFI, or from a path to a return that assumes nothing */
	ROW_LIKELY,  /* assumes that a call returns, or that a function starts at some address */
	ROW_WEAK,    /* the evidence is incomplete or inconsistent */
};

struct row {
	uint64_t changed; /* the registers that have a rule; the others keep their values */
	const uint8_t *expressions; /* each is a ULEB128 size and that many bytes, all in bounds */
	int32_t cfa_offset;
	int32_t cfa_expression;
	int32_t cfa_addend;   /* to a saved CFA */
	uint8_t cfa_register; /* or CFA_IS_EXPRESSION or CFA_UNDEFINED */
	uint8_t return_register;
	bool is_cfa_saved;    /* the CFA is loaded from cfa_register + cfa_offset */
	bool is_signal_frame; /* the caller was interrupted, and made no call */
	bool is_inferred;     /* from machine code, so the resulting caller is validated */
	enum row_certainty certainty;
	/* Without a rule, the caller's stack pointer is the CFA. */
	struct register_rule rules[REGISTER_COUNT];
};

static inline void row_init(struct row *row, unsigned cfa_register, int32_t cfa_offset,
			    unsigned return_register)
{
	row->changed = 0;
	row->expressions = 0;
	row->cfa_offset = cfa_offset;
	row->cfa_expression = 0;
	row->cfa_register = cfa_register;
	row->return_register = return_register;
	row->is_signal_frame = false;
	row->is_inferred = false;
	row->certainty = ROW_CERTAIN;
	row->is_cfa_saved = false;
	row->cfa_addend = 0;
}

static inline void row_set_rule(struct row *row, unsigned number, enum register_rule_kind kind,
				int32_t value)
{
	row->changed |= REGISTER_BIT(number);
	row->rules[number] = (struct register_rule){.kind = kind, .value = value};
}

static inline bool row_has_rule(const struct row *row, unsigned number,
				enum register_rule_kind kind)
{
	return (row->changed & REGISTER_BIT(number)) && row->rules[number].kind == kind;
}

static inline bool row_is_root(const struct row *row)
{
	return row_has_rule(row, row->return_register, REGISTER_UNDEFINED);
}

struct arch;
struct expression_context;
struct registers;

/* Sets `row` for a frame whose fp points to the saved fp, followed by the return address. */
void row_init_frame_pointer(struct row *row, const struct arch *arch);

/*
 * Computes `caller`, in which at least the stack pointer and the return register are valid. On
 * failure, sets context->memory->fault.
 */
bool row_apply(const struct row *row, unsigned sp_register, struct expression_context *context,
	       struct registers *caller);
