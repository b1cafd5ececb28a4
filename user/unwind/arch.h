/* Architecture parameters for the unwinder. Registers use the architecture's DWARF numbers. */
#pragma once

#include "unwind/thread_state.h"

struct code;
struct instruction;

enum { MAX_PRESERVED_REGISTERS = 10, CALL_ALIGNMENT = 16 };

/* The code that a signal handler returns to. */
struct signal_trampoline {
	const char *code;
	uint8_t size; /* 0 ends a list */
	/* `code` ends in a system call. Its first instruction pops this many bytes. */
	uint8_t first_pop;
	int32_t context_offset; /* of the saved registers, from sp at the system call */
};

struct arch {
	uint8_t word_size;
	uint8_t sp;
	uint8_t fp;
	uint8_t pc;
	uint8_t return_register; /* the pc, unless calls use a link register */
	uint64_t preserved;	 /* the callee-saved registers other than sp and fp */
	/*
	 * The registers that pass an exception to its handler; 0 if exception_frame.c does not
	 * apply.
	 */
	uint64_t exception_registers;
	/* Each register's index in unwind_input.registers; nullptr for the identity mapping. */
	const uint8_t *input_indices;
	/* Possible widths of code addresses, in descending order, terminated by 0. */
	uint8_t address_bits[5];

	struct signal_trampoline signal_trampolines[3];
	/* Each register's word index in a signal context; nullptr for the identity mapping. */
	const uint8_t *context_indices;

	uint8_t instruction_alignment;
	uint8_t call_sizes[8]; /* most frequent first, terminated by 0 */
	/* On entry, `out` is a FLOW_STOP without effects. */
	void (*decode)(struct code *code, uint64_t address, struct instruction *out);
	/* Returns whether the bytes before `address` resemble the end of a function. */
	bool (*may_start_function)(struct code *code, uint64_t address);
};

extern const struct arch arch_x86_64, arch_x86_32, arch_arm64;

static inline bool arch_has_link_register(const struct arch *arch)
{
	return arch->return_register != arch->pc;
}

/* Returns the registers that `row` restores although a function need not preserve them. */
static inline uint64_t row_get_volatile_registers(const struct row *row, const struct arch *arch)
{
	return row->changed &
	       ~(arch->preserved | REGISTER_BIT(arch->fp) | REGISTER_BIT(arch->return_register));
}

/* Returns the number of bytes that a call pushes. */
static inline int arch_get_call_push_size(const struct arch *arch)
{
	return arch_has_link_register(arch) ? 0 : arch->word_size;
}
