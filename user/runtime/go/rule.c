#include "runtime/go/rule.h"

#include "runtime/go/switch.h"
#include "unwind/inference/inference.h"

enum {
	MAX_FRAME_SIZE = 1 << 30,
	MAX_SWITCHER_SIZE = 1024,
	MAX_PROLOGUE_SIZE = 64,
	ARM64_INJECTED_SIZE = 16, /* holds the link register of the interrupted code */
};

/* A wrapper between Go's two calling conventions has the same name, and is not assembly. */
static enum go_role get_role(const struct go_function *function)
{
	static const struct {
		const char *name;
		enum go_role role;
	} assembly[] = {
		{"runtime.systemstack", GO_TO_SYSTEM_STACK},
		{"runtime.asmcgocall", GO_TO_SYSTEM_STACK},
		{"runtime.morestack", GO_TO_GROW_STACK},
		{"runtime.mcall", GO_TO_SCHEDULER},
		{"runtime.cgocallback", GO_TO_CALLBACK},
		{"gogo", GO_TO_GOROUTINE},
		{"runtime.asyncPreempt", GO_INJECTED},
		{"runtime.sigpanic0", GO_INJECTED},
		{"crosscall2", GO_CALLED_FROM_C},
		{"runtime.sigtramp", GO_ORDINARY},
		{"runtime.sigreturn", GO_SIGNAL_RETURN},
		{"runtime.sigreturn__sigaction", GO_SIGNAL_RETURN},
		{"_rt0_amd64", GO_ROOT},
		{"_rt0_amd64_linux", GO_ROOT},
		{"_rt0_arm64_linux", GO_ROOT},
	};

	if (!(function->flags & GO_ASSEMBLY))
		return strcmp(function->name, "runtime.sigpanic") == 0 ? GO_INJECTED : GO_ORDINARY;
	for (size_t i = 0; i < ARRAY_SIZE(assembly); i++)
		if (strcmp(function->name, assembly[i].name) == 0)
			return assembly[i].role;
	return function->flags & GO_TOP_FRAME ? GO_ROOT : GO_ORDINARY;
}

/* Go preserves only the frame pointer. C's callee-saved registers are saved on entry to Go. */
void go_init_plain_row(const struct arch *arch, int32_t frame_size, struct row *out)
{
	row_init(out, arch->sp, frame_size + arch_get_call_push_size(arch), arch->return_register);
	if (!arch_has_link_register(arch))
		row_set_rule(out, arch->return_register, REGISTER_AT_OFFSET, -arch->word_size);
	else if (frame_size)
		row_set_rule(out, arch->return_register, REGISTER_AT_OFFSET, -frame_size);
	if (frame_size && !arch_has_link_register(arch))
		row_set_rule(out, arch->fp, REGISTER_AT_OFFSET, -2 * arch->word_size);
}

static void describe_injection(const struct arch *arch, int32_t frame_size, struct row *row)
{
	row->is_signal_frame = true;
	if (!arch_has_link_register(arch))
		return;
	row->return_register = arch->pc;
	if (frame_size)
		row_set_rule(row, arch->pc, REGISTER_AT_OFFSET, -frame_size);
	else
		row_set_rule(row, arch->pc, REGISTER_IN_REGISTER, arch->return_register);
	row_set_rule(row, arch->return_register, REGISTER_AT_OFFSET, 0);
	row_set_rule(row, arch->sp, REGISTER_IS_OFFSET, ARM64_INJECTED_SIZE);
}

/*
 * systemstack and asmcgocall suspend the goroutine at their first call, and are back on its stack
 * by their first return. Their remaining code handles a thread that needs no stack switch.
 */
static bool is_after_suspending(struct code *code, uint64_t start, uint64_t pc)
{
	struct instruction instruction;
	bool has_called = false;

	for (uint64_t address = start; address < pc; address += instruction.size) {
		code_decode(code, address, &instruction);
		if (instruction.flow >= FLOW_RETURN || address - start > MAX_SWITCHER_SIZE)
			return false;
		has_called |= instruction.flow == FLOW_CALL;
	}
	return has_called;
}

/* Assembly may grow its frame after the prologue; the saved link register does not move. */
static void find_saved_link_register(struct walk *walk, const struct go_table *table,
				     const struct go_function *function, struct row *row)
{
	int32_t size = 0;

	for (uint64_t address = function->start;
	     !size && address < function->start + MAX_PROLOGUE_SIZE;
	     address += walk->arch->instruction_alignment)
		go_table_get_frame_size(table, function, address, &walk->budget, &size);
	if (size > 0 && size < row->cfa_offset)
		row_set_rule(row, walk->arch->return_register, REGISTER_AT_OFFSET, -size);
}

static enum rule_kind find_rule(const struct frame_unwinder *unwinder, struct walk *walk,
				const struct site *site, struct code *code, struct row *row,
				struct custom_rule *custom)
{
	const struct go_table *table = container_of(unwinder, struct go_unwinder, base)->table;
	const struct arch *arch = walk->arch;
	uint64_t pc = site->pc - site->region.bias;
	bool is_return = site->kind == SITE_RETURN;
	struct go_function function;
	int32_t frame_size;

	/* No call ends a function, so an address just past one is the start of a trampoline. */
	if (site->kind == SITE_BAD_CFI || !go_table_find(table, pc - is_return, &function) ||
	    pc == function.end ||
	    !go_table_get_frame_size(table, &function, pc - is_return, &walk->budget, &frame_size))
		return RULE_NONE;

	enum go_role role = get_role(&function);

	if (role == GO_ROOT)
		return RULE_ROOT;
	if (role == GO_SIGNAL_RETURN || frame_size < 0 || frame_size > MAX_FRAME_SIZE)
		return RULE_NONE;
	if (role == GO_TO_SYSTEM_STACK && !is_after_suspending(code, function.start, pc))
		role = GO_ORDINARY;
	if (role == GO_ORDINARY && is_return && !frame_size && arch_has_link_register(arch))
		role = GO_CALLED_MORESTACK;
	if (role < GO_ORDINARY) {
		*custom = (struct custom_rule){.kind = role, .operand = (int16_t)frame_size};
		return frame_size <= INT16_MAX ? RULE_CUSTOM : RULE_MALFORMED;
	}

	/* The table describes neither writes to the stack pointer nor saved registers. */
	bool needs_code = (function.flags & GO_WRITES_SP) || role == GO_CALLED_FROM_C;

	if (needs_code && infer_row(code, pc, is_return, row))
		return RULE_FULL_ROW;
	go_init_plain_row(arch, frame_size, row);
	if ((function.flags & GO_ASSEMBLY) && arch_has_link_register(arch))
		find_saved_link_register(walk, table, &function, row);
	row->is_inferred = function.flags & GO_WRITES_SP;
	if (role == GO_INJECTED)
		describe_injection(arch, frame_size, row);
	return RULE_FULL_ROW;
}

struct go_unwinder go_unwinder_make(const struct go_table *table)
{
	return (struct go_unwinder){
		.base = {.find_rule = find_rule, .unwind_frame = go_follow_stack_switch},
		.table = table,
	};
}
