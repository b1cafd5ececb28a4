#include "unwind/site_rule.h"

#include "unwind/cfi/program.h"
#include "unwind/frame_unwinder.h"
#include "unwind/inference/idioms.h"
#include "unwind/inference/inference.h"

struct finder {
	struct walk *walk;
	const struct cfi_table *table;
	uint64_t pc; /* an ELF address */
	enum site_kind site_kind;
	struct code code;
	uint8_t flags; /* enum rule_flag */
	struct row row;
};

/* Each derive_*() returns RULE_FULL_ROW with finder->row set, or a kind that has no row. */

static enum rule_kind derive_from_fde(struct finder *finder, const struct fde *fde,
				      uint64_t address)
{
	finder->walk->budget -= (int64_t)(reader_get_remaining(&fde->cie.program) +
					  reader_get_remaining(&fde->program));
	return cfi_program_run(fde, address, &finder->row) ? RULE_FULL_ROW : RULE_MALFORMED;
}

static enum rule_kind derive_from_code(struct finder *finder)
{
	bool is_return = finder->site_kind == SITE_RETURN;
	struct code *code = &finder->code;

	if (idiom_match_signal_return(code, finder->pc, is_return, &finder->row))
		return RULE_FULL_ROW;
	if (idiom_is_entry_code(code, cfi_table_get_entry_point(finder->table), finder->pc,
				is_return) ||
	    idiom_is_thread_start(code, finder->pc))
		return RULE_ROOT;
	return infer_row(code, finder->pc, is_return, &finder->row) ? RULE_FULL_ROW : RULE_NONE;
}

/*
 * The CFI of glibc's lazy binder on arm64 omits the register pair that the PLT pushed, and so
 * locates the return address above the frame. The error is visible only from the second
 * instruction.
 */
static enum rule_kind derive_from_checked_fde(struct finder *finder, const struct fde *fde,
					      uint64_t address)
{
	const struct arch *arch = finder->walk->arch;
	const struct row *row = &finder->row;

	if (!arch_has_link_register(arch))
		return derive_from_fde(finder, fde, address);

	uint64_t probed = address == fde->start ? address + arch->instruction_alignment : address;
	enum rule_kind kind = derive_from_fde(finder, fde, probed);

	if (kind == RULE_FULL_ROW && row->cfa_register == arch->sp && !row->is_signal_frame &&
	    row_has_rule(row, arch->return_register, REGISTER_AT_OFFSET) &&
	    row->rules[arch->return_register].value > 0)
		return derive_from_code(finder);
	return probed == address ? kind : derive_from_fde(finder, fde, address);
}

/* Handles a return address that no call pushed. */
static enum rule_kind derive_from_trampoline(struct finder *finder)
{
	struct fde fde;
	bool is_covered = cfi_table_find(finder->table, finder->pc, &fde);

	finder->flags |= RULE_SYNTHETIC_RETURN;
	if (idiom_match_signal_return(&finder->code, finder->pc, true, &finder->row))
		return RULE_FULL_ROW;
	if (idiom_is_fiber_exit(&finder->code, finder->pc, is_covered && fde.start == finder->pc))
		return RULE_ROOT;
	if (is_covered && derive_from_fde(finder, &fde, finder->pc) == RULE_FULL_ROW &&
	    (row_is_root(&finder->row) || finder->row.is_signal_frame))
		return RULE_FULL_ROW;
	return RULE_NONE;
}

static uint8_t get_call_flags(struct code *code, uint64_t pc)
{
	static const uint8_t flags[] = {[CALL_DIRECT] = RULE_AFTER_CALL,
					[CALL_INDIRECT] =
						RULE_AFTER_CALL | RULE_AFTER_INDIRECT_CALL};
	uint64_t target;

	return RULE_CALL_CHECKED | flags[code_find_call_before(code, pc, &target)];
}

/*
 * The C++ runtime returns to a handler, which may follow an epilogue instead of a call. Compiled
 * code makes no call without a frame, so the code is read only for such a row.
 */
static enum rule_kind find_inside_function(struct finder *finder, const struct fde *fde)
{
	const struct arch *arch = finder->walk->arch;
	enum rule_kind kind = derive_from_checked_fde(finder, fde, finder->pc - 1);

	if (kind != RULE_FULL_ROW || row_is_root(&finder->row) ||
	    finder->row.cfa_register != arch->sp ||
	    finder->row.cfa_offset != arch_get_call_push_size(arch))
		return kind;
	finder->flags |= get_call_flags(&finder->code, finder->pc);
	return finder->flags & RULE_AFTER_CALL ? kind : derive_from_fde(finder, fde, finder->pc);
}

static enum rule_kind find_for_return(struct finder *finder)
{
	/* Look up the call: the instruction at the pc may belong to the next function. */
	uint64_t call = finder->pc - 1;
	struct fde fde;
	bool is_covered = cfi_table_find(finder->table, call, &fde);

	if (is_covered && fde.cie.is_signal_frame) {
		finder->flags |= RULE_SYNTHETIC_RETURN;
		/* The CFI of arm64's trampoline, if any, skips the interrupted function. */
		if (arch_has_link_register(finder->walk->arch))
			return derive_from_trampoline(finder);
	}
	if (is_covered && finder->pc - fde.start < fde.size)
		return find_inside_function(finder, &fde);
	finder->flags |= get_call_flags(&finder->code, finder->pc);
	if (!(finder->flags & RULE_AFTER_CALL))
		return derive_from_trampoline(finder);
	return is_covered ? derive_from_fde(finder, &fde, call) : derive_from_code(finder);
}

static enum rule_kind find_for_interruption(struct finder *finder)
{
	bool is_system_call = finder->site_kind == SITE_SYSTEM_CALL;
	uint64_t address = finder->pc;
	struct fde fde;
	bool is_covered = cfi_table_find(finder->table, address, &fde);

	/* A system call may be the last instruction of its function. */
	if (is_system_call && (!is_covered || fde.start == address))
		is_covered = cfi_table_find(finder->table, --address, &fde);
	if (!is_covered || finder->site_kind == SITE_BAD_CFI ||
	    (fde.cie.is_signal_frame && arch_has_link_register(finder->walk->arch)))
		return derive_from_code(finder);
	return derive_from_checked_fde(finder, &fde, address);
}

struct rule *site_rule_derive(struct walk *walk, const struct site *site)
{
	struct finder finder; /* too large to clear for every miss */

	if (walk->budget < 0)
		return nullptr;
	finder.walk = walk;
	finder.table = site->region.table;
	finder.pc = site->pc - site->region.bias;
	finder.site_kind = site->kind;
	finder.flags = 0;
	walk_open_code(walk, site, &finder.code);

	const struct frame_unwinder *unwinder = site->region.unwinder;
	struct custom_rule custom = {};
	enum rule_kind kind = RULE_NONE;

	if (unwinder && unwinder->find_rule)
		kind = unwinder->find_rule(unwinder, walk, site, &finder.code, &finder.row,
					   &custom);
	if (kind == RULE_NONE)
		kind = site->kind == SITE_RETURN ? find_for_return(&finder) :
						   find_for_interruption(&finder);
	if (!walk_close_code(walk, &finder.code))
		return nullptr;
	/* exec returns to a program's first instruction, which follows no system call. */
	if (kind == RULE_ROOT && site->kind == SITE_SYSTEM_CALL &&
	    finder.pc == cfi_table_get_entry_point(finder.table))
		finder.flags |= RULE_SYNTHETIC_RETURN;

	struct rule *rule = rule_cache_add(walk->cache, site->region.serial, site_get_key(site));

	rule->saves.kind = kind;
	rule->saves.flags = finder.flags;
	if (kind == RULE_FULL_ROW)
		rule_cache_set_row(walk->cache, walk->arch, rule, &finder.row);
	if (kind == RULE_CUSTOM) {
		rule->cfa_register = custom.kind;
		rule->cfa_offset = custom.operand;
	}
	return rule;
}

struct rule *site_rule_get_with_call_flags(struct walk *walk, const struct site *site)
{
	struct rule *rule = site_rule_get(walk, site);
	struct code code;

	if (!rule || (rule->saves.flags & (RULE_CALL_CHECKED | RULE_SYNTHETIC_RETURN)))
		return rule;
	walk_open_code(walk, site, &code);

	uint8_t flags = get_call_flags(&code, site->pc - site->region.bias);

	if (!walk_close_code(walk, &code))
		return nullptr;
	rule->saves.flags |= flags;
	return rule;
}
