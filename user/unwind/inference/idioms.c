#include "unwind/inference/idioms.h"

#include "unwind/arch.h"
#include "unwind/inference/path_state.h"

enum { MAX_ENTRY_INSTRUCTIONS = 48, MAX_THREAD_START_SIZE = 48 };

static void describe_signal_context(const struct arch *arch, int32_t offset, struct row *out)
{
	row_init(out, arch->sp, 0, arch->pc);
	out->is_signal_frame = true;
	for (unsigned number = 0; number <= arch->pc; number++) {
		int32_t word_index =
			arch->context_indices ? arch->context_indices[number] : (int32_t)number;

		row_set_rule(out, number, REGISTER_AT_OFFSET,
			     offset + word_index * arch->word_size);
	}
}

bool idiom_match_signal_return(struct code *code, uint64_t pc, bool is_return, struct row *out)
{
	const struct arch *arch = code->arch;

	for (const struct signal_trampoline *trampoline = arch->signal_trampolines;
	     trampoline->size; trampoline++) {
		for (unsigned offset_in_code = 0;
		     offset_in_code <= (is_return ? 0 : trampoline->size); offset_in_code++) {
			if (code_matches(code, pc - offset_in_code, trampoline->code,
					 trampoline->size)) {
				describe_signal_context(
					arch,
					trampoline->context_offset +
						(offset_in_code ? 0 : trampoline->first_pop),
					out);
				return true;
			}
		}
	}
	return false;
}

/*
 * Entry code has a call and no branches. A program's clears the frame pointer first, and its call
 * never returns; the dynamic loader's ends in a jump to the program.
 */
bool idiom_is_entry_code(struct code *code, uint64_t entry_point, uint64_t pc, bool is_return)
{
	enum { MAX_SIZE = 256, OPENING_INSTRUCTIONS = 2 };
	bool is_program = false, has_called = false, contains_pc = false;
	struct instruction instruction;
	uint64_t address = entry_point;

	if (!entry_point || pc - entry_point > MAX_SIZE)
		return false;
	for (int i = 0; i < MAX_ENTRY_INSTRUCTIONS && !(is_program && has_called); i++) {
		code_decode(code, address, &instruction);
		contains_pc |= pc == (is_return ? address + instruction.size : address);
		if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_RETURN)
			return false;
		if (instruction.flow >= FLOW_JUMP)
			break;
		is_program |= i < OPENING_INSTRUCTIONS &&
			      (instruction.clobbered & REGISTER_BIT(code->arch->fp));
		has_called |= flow_is_call(instruction.flow);
		address += instruction.size;
	}
	return contains_pc && (has_called || is_program);
}

/* Matches a system call, a branch on its result, a call of the thread function, and exit. */
static bool is_in_child_after(struct code *code, uint64_t system_call, uint64_t pc)
{
	struct instruction instruction;
	uint64_t child = 0;
	bool has_branched = false, has_called = false;

	code_decode(code, system_call, &instruction);
	if (instruction.flow != FLOW_SYSTEM_CALL)
		return false;
	for (uint64_t address = system_call + instruction.size;
	     address - system_call < MAX_THREAD_START_SIZE;) {
		code_decode(code, address, &instruction);
		address += instruction.size;
		if (has_called && instruction.flow != FLOW_NEXT)
			return instruction.flow == FLOW_SYSTEM_CALL && pc >= child && pc <= address;
		if (instruction.flow == FLOW_INDIRECT_CALL && has_branched) {
			has_called = true;
		} else if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_RETURN) {
			has_branched |= instruction.flow == FLOW_BRANCH;
			child = address;
		} else if (instruction.flow != FLOW_NEXT) {
			break;
		}
	}
	return false;
}

bool idiom_is_thread_start(struct code *code, uint64_t pc)
{
	for (uint64_t distance = 0; distance <= MAX_THREAD_START_SIZE;
	     distance += code->arch->instruction_alignment)
		if (is_in_child_after(code, pc - distance, pc))
			return true;
	return false;
}

/*
 * Passes a constant to a function that never returns, without making a frame first as a function
 * would. A trap follows the call on x86; on arm64 it ends the function that sets up the fiber.
 */
static bool is_frameless_exit_call(struct code *code, uint64_t pc)
{
	constexpr int MAX_INSTRUCTION_COUNT = 8;
	const struct arch *arch = code->arch;
	struct instruction instruction;
	struct path_state state;
	uint64_t address = pc;
	int32_t depth;

	path_state_init(&state);
	for (int i = 0; i < MAX_INSTRUCTION_COUNT; i++) {
		code_decode(code, address, &instruction);
		address += instruction.size;
		if (instruction.flow > FLOW_PADDING)
			break;
		path_state_run(&state, arch, &instruction);
	}
	if (instruction.flow != FLOW_CALL || address - instruction.size == pc ||
	    !value_get_difference(state.registers[arch->sp], value_make_initial(arch->sp),
				  &depth) ||
	    depth)
		return false;
	if (!arch_has_link_register(arch))
		return code_matches(code, address, "\xf4", 1); /* hlt */
	/* ret; mov x0, #0; bl */
	return address - pc == 8 && code_matches(code, pc - 4, "\xc0\x03\x5f\xd6\0\0\x80\xd2", 8);
}

/* Unlike a function, makecontext()'s starts by using a callee-saved register or replacing sp. */
bool idiom_is_fiber_exit(struct code *code, uint64_t pc, bool starts_function)
{
	const struct arch *arch = code->arch;
	struct instruction first;
	const struct effect *effect = &first.effects[0];

	code_decode(code, pc, &first);
	/* Skip an endbr or bti instruction. */
	if (first.flow <= FLOW_PADDING && !first.effect_count && !first.clobbered)
		code_decode(code, pc + first.size, &first);
	return first.clobbered == REGISTER_BIT(arch->sp) ||
	       (first.effect_count == 1 && effect->kind == EFFECT_SET &&
		(arch->preserved & REGISTER_BIT(effect->base)) &&
		(starts_function || effect->number == arch->sp)) ||
	       is_frameless_exit_call(code, pc);
}
