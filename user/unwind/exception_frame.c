#include "unwind/exception_frame.h"

constexpr uint64_t MAX_SEARCHED_FRAME_SIZE = 4096;

static bool is_in_register(const struct arch *arch, const struct registers *registers,
			   uint64_t value)
{
	for (unsigned number = 0; number < arch->pc; number++)
		if (registers->values[number] == value)
			return true;
	return false;
}

static bool is_in_calling_function(struct walk *walk, uint64_t address, uint64_t return_address)
{
	struct site caller;
	uint64_t start, caller_start;

	return walk_locate(walk, return_address, SITE_RETURN, &caller) && caller.region.table &&
	       cfi_table_find_function_start(caller.region.table,
					     caller.pc - 1 - caller.region.bias, &caller_start) &&
	       cfi_table_find_function_start(caller.region.table, address - caller.region.bias,
					     &start) &&
	       start == caller_start;
}

/*
 * The frame holds a pointer to the slot from which the return address was copied. The function's
 * original return address is in no other live slot, so such a pointer proves the overwrite. In its
 * last instructions, the function stores the handler's address in that slot, from a register.
 */
enum site_kind exception_frame_correct_caller(struct walk *walk, const struct site *site,
					      const struct registers *registers,
					      struct registers *caller)
{
	const struct arch *arch = walk->arch;
	uint64_t sp = registers->values[arch->sp], cfa = caller->values[arch->sp];
	uint64_t return_address = caller->values[arch->pc];
	const struct stack_window *window = stack_find_window(&walk->memory, cfa);

	if (!window || cfa - sp > MAX_SEARCHED_FRAME_SIZE)
		return SITE_RETURN;
	walk->budget -= (int64_t)(cfa - sp);
	for (uint64_t address = sp; address < cfa; address += arch->word_size) {
		uint64_t slot, content;

		if (!stack_read_word(&walk->memory, address, &slot) || slot < cfa ||
		    slot - window->address >= window->size ||
		    !stack_read_word(&walk->memory, slot, &content))
			continue;
		if (content == return_address ||
		    (site->kind == SITE_INTERRUPTED &&
		     (is_in_register(arch, registers, slot) ||
		      is_in_register(arch, registers, content)) &&
		     is_in_calling_function(walk, content, return_address))) {
			registers_set(caller, arch->sp, slot + arch->word_size);
			registers_set(caller, arch->pc, content);
			return content == return_address ? SITE_RETURN : SITE_INTERRUPTED;
		}
	}
	return SITE_RETURN;
}
