#include "unwind/inference/heuristics.h"

#include "unwind/inference/inference.h"
#include "unwind/jit_leaf.h"
#include "unwind/site_rule.h"

/* Limits the scan for return addresses that precedes a frame pointer step. */
enum { MAX_CHECKED_FRAME_SIZE = 4096, CHECKED_WORD_COST = 16 };

struct heuristic_context {
	struct walk *walk;
	const struct arch *arch;
	const struct site *site;
	const struct registers *registers;
	uint64_t sp;
	uint64_t fp;
	struct row *row;
};

bool heuristic_is_return_address(struct walk *walk, uint64_t address)
{
	struct site site;

	if (!walk_locate(walk, address, SITE_RETURN, &site))
		return false;
	if (!site.region.table)
		return true;

	const struct rule *rule = site_rule_get_with_call_flags(walk, &site);

	return rule &&
	       ((rule->saves.flags & RULE_AFTER_CALL) ||
		((rule->saves.flags & RULE_SYNTHETIC_RETURN) && rule->saves.kind != RULE_NONE));
}

bool heuristic_range_has_return_address(struct walk *walk, uint64_t start, uint64_t end)
{
	uint64_t word;

	if (end - start > MAX_CHECKED_FRAME_SIZE)
		return true;
	for (uint64_t address = start; address < end; address += walk->arch->word_size) {
		walk->budget -= CHECKED_WORD_COST;
		if (!stack_read_word(&walk->memory, address, &word) ||
		    heuristic_is_return_address(walk, word))
			return true;
	}
	return false;
}

/* Locates the caller of a function that has pushed `pushed` bytes and saved no register. */
static bool find_frameless_caller(struct heuristic_context *context, int32_t pushed,
				  struct site *caller)
{
	const struct arch *arch = context->arch;
	uint64_t address;

	row_init(context->row, arch->sp, pushed + arch_get_call_push_size(arch),
		 arch->return_register);
	if (arch_has_link_register(arch))
		return registers_get(context->registers, arch->return_register, &address) &&
		       walk_locate(context->walk, address, SITE_RETURN, caller);
	row_set_rule(context->row, arch->return_register, REGISTER_AT_OFFSET, -arch->word_size);
	return stack_read_word(&context->walk->memory, context->sp + pushed, &address) &&
	       walk_locate(context->walk, address, SITE_RETURN, caller);
}

static bool is_called_frameless(struct code *code, uint64_t return_address, uint64_t pc)
{
	struct row row;
	uint64_t start;

	return code_find_call_before(code, return_address, &start) == CALL_DIRECT &&
	       infer_row_from_start(code, start, pc, &row) && row.cfa_register == code->arch->sp &&
	       row.cfa_offset == arch_get_call_push_size(code->arch);
}

static bool uses_frame_pointer(struct walk *walk, const struct site *caller)
{
	if (!caller->region.table)
		return !caller->region.unreadable;

	const struct rule *rule = site_rule_get_with_call_flags(walk, caller);

	return rule && (rule->saves.flags & RULE_AFTER_CALL) && rule->saves.kind <= RULE_PACKED &&
	       rule->cfa_register == walk->arch->fp;
}

/*
 * Detects a leaf that its caller's call reaches without creating a frame. Also detects an
 * apparently frameless leaf, such as an interpreter's handler, whose caller owns the frame pointer.
 */
static bool detect_frameless_leaf(struct heuristic_context *context)
{
	const struct site *site = context->site;
	uint64_t pc = site->pc - site->region.bias;
	struct site caller;
	struct code code;

	if (!find_frameless_caller(context, 0, &caller))
		return false;
	walk_open_code(context->walk, site, &code);

	bool is_proved =
		(caller.region.start == site->region.start &&
		 is_called_frameless(&code, caller.pc - site->region.bias, pc)) ||
		(uses_frame_pointer(context->walk, &caller) && infer_is_frameless(&code, pc));

	return walk_close_code(context->walk, &code) && is_proved;
}

static bool follows_indirect_call(struct walk *walk, const struct site *site)
{
	const struct rule *rule =
		site->region.table ? site_rule_get_with_call_flags(walk, site) : nullptr;

	return rule && (rule->saves.flags & RULE_AFTER_INDIRECT_CALL);
}

static bool is_shown_frameless_by_code(struct heuristic_context *context)
{
	const struct arch *arch = context->arch;
	const struct unwind_input *input = context->walk->input;
	uint64_t address = context->registers->values[arch->return_register];

	return input->leaf_code && context->site->pc == input->registers[arch->pc] &&
	       jit_leaf_find_row(context->walk, context->row) &&
	       (arch_has_link_register(arch) ||
		stack_read_word(&context->walk->memory,
				context->sp + context->row->cfa_offset - arch->word_size,
				&address)) &&
	       heuristic_is_return_address(context->walk, address);
}

/* Detects JIT code before its prologue, after its epilogue, or without a frame. */
static bool detect_frameless_jit_leaf(struct heuristic_context *context)
{
	const struct arch *arch = context->arch;
	struct stack_memory *memory = &context->walk->memory;
	struct site caller;
	uint64_t word;

	if (is_shown_frameless_by_code(context))
		return true;
	/* After a call of its own, the link register would point into JIT code. */
	if (arch_has_link_register(arch))
		return find_frameless_caller(context, 0, &caller) &&
		       follows_indirect_call(context->walk, &caller) &&
		       !(stack_read_word(memory, context->fp + arch->word_size, &word) &&
			 word == context->registers->values[arch->return_register]);
	if (context->fp == context->sp || !stack_read_word(memory, context->sp, &word))
		return false;

	int32_t pushed = word == context->fp ? arch->word_size : 0;

	if (!find_frameless_caller(context, pushed, &caller))
		return false;
	/* A complete frame may end in a stale return address, but its sp is aligned. */
	if (!pushed && context->sp % CALL_ALIGNMENT == 0)
		return false;
	return !caller.region.table || follows_indirect_call(context->walk, &caller);
}

/* Whether the frame pointer may be a caller's, so that following it would skip a frame. */
static bool may_skip_caller(struct heuristic_context *context, uint64_t return_address)
{
	const struct arch *arch = context->arch;

	if (arch_has_link_register(arch) && context->site->kind != SITE_RETURN &&
	    context->registers->values[arch->return_register] != return_address)
		return true;
	return heuristic_range_has_return_address(context->walk, context->sp, context->fp);
}

/*
 * On arm64, the frame record need not be at the top of its frame. If the caller also has a record,
 * the caller's rule gives the offset of its sp from that record.
 */
static void find_caller_sp(struct heuristic_context *context, uint64_t return_address)
{
	struct site caller;
	uint64_t caller_fp;

	if (!walk_locate(context->walk, return_address, SITE_RETURN, &caller) ||
	    !caller.region.table ||
	    !stack_read_word(&context->walk->memory, context->fp, &caller_fp))
		return;

	const struct rule *rule = site_rule_get(context->walk, &caller);

	if (!rule || rule->saves.kind != RULE_FROM_SP || !rule->saves.fp_offset)
		return;

	uint64_t caller_sp = caller_fp - rule->saves.fp_offset - rule->cfa_offset;
	uint64_t above_record = caller_sp - context->fp - context->row->cfa_offset;

	if (above_record <= INT32_MAX)
		row_set_rule(context->row, context->arch->sp, REGISTER_IS_OFFSET,
			     (int32_t)above_record);
}

static bool detect_frame_pointer(struct heuristic_context *context)
{
	const struct arch *arch = context->arch;
	uint64_t return_address;

	if (context->fp < context->sp || context->fp % arch->word_size ||
	    !stack_read_word(&context->walk->memory, context->fp + arch->word_size,
			     &return_address) ||
	    !heuristic_is_return_address(context->walk, return_address) ||
	    (context->site->region.table && may_skip_caller(context, return_address)))
		return false;
	row_init_frame_pointer(context->row, arch);
	if (arch_has_link_register(arch))
		find_caller_sp(context, return_address);
	return true;
}

/*
 * A bytecode handler for calls may move its return address and push arguments in a loop, so
 * inference fails. Detects a handler that an interpreter without CFI has just called, with fp
 * unchanged.
 */
static bool detect_bytecode_handler(struct heuristic_context *context)
{
	const struct arch *arch = context->arch;
	struct site caller;
	uint64_t next;

	if (context->fp < context->sp + arch_get_call_push_size(arch) ||
	    !find_frameless_caller(context, 0, &caller) ||
	    !uses_frame_pointer(context->walk, &caller))
		return false;
	if (caller.region.table &&
	    !(follows_indirect_call(context->walk, &caller) &&
	      site_rule_get(context->walk, &caller)->saves.flags & RULE_INFERRED))
		return false;
	/* If the frame record contains the link register's value, the frame is the leaf's. */
	return stack_read_word(&context->walk->memory, context->fp + arch->word_size, &next) &&
	       !(arch_has_link_register(arch) &&
		 next == context->registers->values[arch->return_register]) &&
	       heuristic_is_return_address(context->walk, next);
}

bool heuristic_find_row(struct walk *walk, const struct site *site,
			const struct registers *registers, struct row *out)
{
	const struct arch *arch = walk->arch;
	struct heuristic_context context = {walk,
					    arch,
					    site,
					    registers,
					    registers->values[arch->sp],
					    registers->values[arch->fp],
					    out};

	if (site->kind != SITE_RETURN && (site->region.table ? detect_frameless_leaf(&context) :
							       detect_frameless_jit_leaf(&context)))
		return true;
	return detect_frame_pointer(&context) || (site->kind != SITE_RETURN && site->region.table &&
						  detect_bytecode_handler(&context));
}
