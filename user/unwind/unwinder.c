#include "unwind/unwinder.h"

#include "unwind/call_chain.h"
#include "unwind/cfi/expression.h"
#include "unwind/exception_frame.h"
#include "unwind/frame_unwinder.h"
#include "unwind/inference/caller_check.h"
#include "unwind/inference/heuristics.h"
#include "unwind/site_rule.h"

enum {
	WORK_BUDGET = 1 << 22,
	MAX_STACK_SWITCHES = 8,
	PREFETCHED_SIZE = 1024,
	ENTRY_FRAME_SIZE = 64, /* how far above initial_sp the first code of a thread may pop */
};

struct unwinder {
	struct rule_cache cache;
	/* Each array has MAX_UNWOUND_FRAMES entries. Unused entries are never touched. */
	struct unwound_frame *frames;
	uint64_t *stack_pointers;
	uint64_t *frame_pointers;
	struct saves *saves; /* of the frames unwound by take_fast_steps() */
};

/*
 * The next frame to record. Fast steps update only sp, fp and the pc: the other registers are those
 * of frame `restored_frame` until restore_callee_saved() updates them.
 */
struct cursor {
	struct unwinder *unwinder;
	struct walk walk;
	struct registers registers;
	enum site_kind kind;
	size_t count;
	size_t restored_frame;
	unsigned stack_switches;
	enum stack_status status;
	bool is_pending; /* a frame unwinder returned STEP_PENDING */
	uint64_t missing_address;
};

struct unwinder *unwinder_create(void)
{
	struct unwinder *unwinder = NEW(struct unwinder);

	rule_cache_init(&unwinder->cache);
	unwinder->frames = alloc_resize(nullptr, MAX_UNWOUND_FRAMES, sizeof(struct unwound_frame));
	unwinder->stack_pointers = alloc_resize(nullptr, MAX_UNWOUND_FRAMES, sizeof(uint64_t));
	unwinder->frame_pointers = alloc_resize(nullptr, MAX_UNWOUND_FRAMES, sizeof(uint64_t));
	unwinder->saves = alloc_resize(nullptr, MAX_UNWOUND_FRAMES, sizeof(struct saves));
	return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	rule_cache_deinit(&unwinder->cache);
	free(unwinder->frames);
	free(unwinder->stack_pointers);
	free(unwinder->frame_pointers);
	free(unwinder->saves);
	free(unwinder);
}

static bool stop_walk(struct cursor *cursor, enum stack_status status)
{
	cursor->status = status;
	return false;
}

static uint64_t get_cursor_sp(const struct cursor *cursor)
{
	return cursor->registers.values[cursor->walk.arch->sp];
}

static uint64_t load_word(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Returns nullptr unless a runtime guarantees that the frame has a frame record. */
static const struct rule *get_frame_record_rule(const struct code_region *region,
						enum site_kind kind)
{
	static const struct rule rule = {
		.cfa_offset = 16,
		.saves = {.return_offset = -8, .fp_offset = -16, .kind = RULE_FROM_FP}};

	return kind == SITE_RETURN && region->unwinder && region->unwinder->frame_record_owner ?
		       &rule :
		       nullptr;
}

/*
 * The hot loop. Records and unwinds frames while their rules are cached sp or fp offsets and all
 * reads are in one span. take_step() handles all other frames.
 */
static void take_fast_steps(struct cursor *cursor, const struct site *site)
{
	const struct unwinder unwinder = *cursor->unwinder;
	const struct arch *arch = cursor->walk.arch;
	const uint64_t word_mask = make_low_mask(8 * arch->word_size);
	const uint64_t address_mask = cursor->walk.address_mask;
	uint64_t sp = get_cursor_sp(cursor), fp = cursor->registers.values[arch->fp], pc = site->pc;
	const struct stack_span span = stack_find_span(&cursor->walk.memory, sp);
	const struct code_region *region = &site->region;
	enum site_kind kind = site->kind;
	size_t count = cursor->count;
	uint64_t fetched = 0;

	while (span.size >= sizeof(uint64_t) && count < MAX_UNWOUND_FRAMES - 1) {
		const struct rule *rule =
			region->table ? rule_cache_find(&unwinder.cache, region->serial,
							rule_make_key(pc - region->bias, kind)) :
					get_frame_record_rule(region, kind);

		if (!rule || rule->saves.kind > RULE_FROM_FP)
			break;

		uint64_t cfa = (rule->saves.kind == RULE_FROM_FP ? fp : sp) + rule->cfa_offset;
		uint64_t return_offset_in_span = cfa - span.address + rule->saves.return_offset;
		uint64_t fp_offset_in_span = cfa - span.address + rule->saves.fp_offset;

		if (cfa <= sp ||
		    MAX(return_offset_in_span, fp_offset_in_span) > span.size - sizeof(uint64_t))
			break;
		/*
		 * Prefetch: another CPU wrote the stack, and each step depends on the previous
		 * load.
		 */
		for (fetched = MAX(fetched, return_offset_in_span);
		     fetched < return_offset_in_span + PREFETCHED_SIZE; fetched += CACHE_LINE_SIZE)
			__builtin_prefetch(span.bytes + fetched);
		unwinder.frames[count].address = pc - region->bias - site_get_pc_adjustment(kind);
		unwinder.frames[count].owner =
			region->table ? region->owner : region->unwinder->frame_record_owner;
		unwinder.stack_pointers[count] = sp;
		unwinder.frame_pointers[count] = fp;
		unwinder.saves[count++] = rule->saves;

		uint64_t saved_fp = load_word(span.bytes + fp_offset_in_span) & word_mask;

		fp = rule->saves.fp_offset ? saved_fp : fp;
		pc = load_word(span.bytes + return_offset_in_span) & address_mask;
		sp = cfa;
		kind = SITE_RETURN;
		if (!region_contains(region, pc - 1)) {
			region = walk_find_cached_region(&cursor->walk, pc - 1);
			if (!region)
				break;
		}
	}
	cursor->count = count;
	cursor->kind = kind;
	cursor->registers.values[arch->sp] = sp;
	cursor->registers.values[arch->pc] = pc;
	if (fp != cursor->registers.values[arch->fp])
		registers_set(&cursor->registers, arch->fp, fp);
}

/* Loads each callee-saved register from the last frame before `frame` that saved it. */
static void restore_callee_saved(struct cursor *cursor, size_t frame)
{
	const struct unwinder *unwinder = cursor->unwinder;
	const struct arch *arch = cursor->walk.arch;
	size_t index = 0;

	for (uint64_t remaining = arch->preserved; remaining;) {
		unsigned number = pop_lowest_register(&remaining);
		size_t caller = frame;

		while (caller > cursor->restored_frame &&
		       unwinder->saves[caller - 1].slots[index] == SLOT_UNCHANGED)
			caller--;
		if (caller > cursor->restored_frame) {
			const struct saves *saves = &unwinder->saves[caller - 1];
			uint64_t value, address = unwinder->stack_pointers[caller] +
						  saves->return_offset +
						  saves->slots[index] * arch->word_size;

			if (saves->slots[index] != SLOT_UNDEFINED &&
			    stack_read_word(&cursor->walk.memory, address, &value))
				registers_set(&cursor->registers, number, value);
			else
				registers_invalidate(&cursor->registers, number);
		}
		index++;
	}
}

/* A caller's frame lies above its callee's, unless it is on another stack. */
static bool is_progress(struct cursor *cursor, const struct row *row, uint64_t caller_sp)
{
	const struct arch *arch = cursor->walk.arch;
	const struct stack_memory *memory = &cursor->walk.memory;
	uint64_t sp = get_cursor_sp(cursor);

	/* Only a frame that has made no call can have its return address in a register still. */
	if (!(row->changed & REGISTER_BIT(row->return_register)) &&
	    (cursor->kind == SITE_RETURN || row->return_register == arch->pc))
		return false;
	if (caller_sp > sp ||
	    (caller_sp == sp && cursor->kind != SITE_RETURN && !row->is_signal_frame))
		return true;
	if (!row->is_signal_frame &&
	    (!stack_find_window(memory, caller_sp) ||
	     stack_find_window(memory, caller_sp) == stack_find_window(memory, sp)))
		return false;
	return cursor->stack_switches++ < MAX_STACK_SWITCHES;
}

/* No return address is stored at or above the thread's initial stack pointer. */
static bool is_initial_sp(const struct cursor *cursor, uint64_t sp)
{
	uint64_t initial_sp = cursor->walk.input->initial_sp;

	return initial_sp && sp - initial_sp <= ENTRY_FRAME_SIZE;
}

/* On arm64, a program may start with a jump and a cleared link register. */
static bool is_cleared_link(const struct cursor *cursor, uint64_t return_address, uint64_t sp)
{
	return !return_address && arch_has_link_register(cursor->walk.arch) &&
	       is_initial_sp(cursor, sp);
}

/*
 * Code that switches stacks marks its CFI as a signal frame, so that debuggers accept a caller at a
 * lower address. The row of a true signal frame also restores registers that a call would not.
 */
static bool is_caller_interrupted(const struct arch *arch, const struct row *row)
{
	return row->is_signal_frame &&
	       (row->cfa_register != CFA_IS_EXPRESSION || row_get_volatile_registers(row, arch));
}

static bool follow_row(struct cursor *cursor, const struct site *site, const struct row *row)
{
	struct walk *walk = &cursor->walk;
	struct expression_context context = {&cursor->registers, &walk->memory, site->region.bias};
	struct registers caller;

	walk->memory.missing_address = 0;

	bool applied = row_apply(row, walk->arch->sp, &context, &caller);

	walk->budget -= (int64_t)context.operations;
	if (!applied) {
		/* A signal may have interrupted code on a stack that was not copied. */
		bool is_outside_windows = !stack_find_window(&walk->memory, get_cursor_sp(cursor));

		if (!row->is_inferred)
			cursor->missing_address = walk->memory.missing_address;
		return stop_walk(cursor, is_outside_windows ? STACK_TOO_DEEP : walk->memory.fault);
	}
	if (walk->budget < 0 || !is_progress(cursor, row, caller.values[walk->arch->sp]))
		return stop_walk(cursor, STACK_BAD_UNWIND_INFO);

	uint64_t return_address = caller.values[row->return_register];

	if (row->is_inferred && !heuristic_is_return_address(walk, return_address) &&
	    !is_cleared_link(cursor, return_address, caller.values[walk->arch->sp]))
		return stop_walk(cursor, STACK_NO_UNWIND_INFO);
	if (row->certainty != ROW_CERTAIN && return_address &&
	    !caller_check_accepts(walk, site, row, get_cursor_sp(cursor),
				  caller.values[walk->arch->sp],
				  return_address & walk->address_mask))
		return stop_walk(cursor, STACK_NO_UNWIND_INFO);
	registers_set(&caller, walk->arch->pc, return_address);
	cursor->kind = is_caller_interrupted(walk->arch, row) ? SITE_INTERRUPTED : SITE_RETURN;
	if (row_is_exception_return(walk->arch, row))
		cursor->kind =
			exception_frame_correct_caller(walk, site, &cursor->registers, &caller);
	cursor->registers = caller;
	return true;
}

static void record_frame(struct cursor *cursor, uint64_t address, void *owner)
{
	cursor->unwinder->frames[cursor->count] = (struct unwound_frame){address, owner};
	cursor->unwinder->frame_pointers[cursor->count] =
		cursor->registers.values[cursor->walk.arch->fp];
	cursor->unwinder->stack_pointers[cursor->count++] = get_cursor_sp(cursor);
}

/* `fault` is why an inferred rule failed. Only faults for missing stack data are reported. */
static bool follow_heuristics(struct cursor *cursor, const struct site *site,
			      enum stack_status fault)
{
	struct walk *walk = &cursor->walk;
	struct row row;

	if (is_initial_sp(cursor, get_cursor_sp(cursor)))
		return stop_walk(cursor, STACK_COMPLETE);
	walk->memory.fault = STACK_BAD_UNWIND_INFO;
	if (!walk->lookup_status && heuristic_find_row(walk, site, &cursor->registers, &row))
		return follow_row(cursor, site, &row);
	if (fault == STACK_NO_UNWIND_INFO || fault == STACK_BAD_UNWIND_INFO)
		fault = walk->memory.fault;
	return stop_walk(cursor, fault == STACK_BAD_UNWIND_INFO ? STACK_NO_UNWIND_INFO : fault);
}

static bool follow_rule(struct cursor *cursor, const struct site *site, const struct rule *rule)
{
	struct walk *walk = &cursor->walk;
	struct row scratch;
	const struct row *row = rule_cache_get_row(walk->cache, walk->arch, rule, &scratch);

	if (!row && (rule = site_rule_derive(walk, site)))
		row = rule_cache_get_row(walk->cache, walk->arch, rule, &scratch);
	if (!row)
		return stop_walk(cursor, STACK_BAD_UNWIND_INFO);
	if (!row->is_inferred)
		return follow_row(cursor, site, row);
	/* Checking the caller adds rules to the cache, which may evict this row. */
	if (row != &scratch)
		scratch = *row;
	return follow_row(cursor, site, &scratch) ||
	       follow_heuristics(cursor, site, cursor->status);
}

static bool follow_frame_unwinder(struct cursor *cursor, const struct site *site,
				  struct custom_rule rule)
{
	struct frame_unwinder *unwinder = site->region.unwinder;
	struct frame_step step = {.walk = &cursor->walk,
				  .site = site,
				  .rule = rule,
				  .frames = cursor->unwinder->frames,
				  .frame_count = cursor->count,
				  .registers = &cursor->registers,
				  .caller_kind = SITE_RETURN,
				  .status = STACK_NO_UNWIND_INFO};
	enum step_result result =
		unwinder ? unwinder->unwind_frame(unwinder, &step) : STEP_DECLINED;

	if (result == STEP_DECLINED)
		return follow_heuristics(cursor, site, STACK_NO_UNWIND_INFO);
	if (result == STEP_UNWOUND) {
		cursor->kind = step.caller_kind;
		return true;
	}
	cursor->is_pending = result == STEP_PENDING;
	return stop_walk(cursor, step.status);
}

/* The slow path: records the frame and moves to its caller. Returns false if the walk ends. */
static bool take_step(struct cursor *cursor, const struct site *site, const struct rule *rule)
{
	enum rule_kind kind = rule ? rule->saves.kind : RULE_NONE;
	bool is_synthetic = rule && (rule->saves.flags & RULE_SYNTHETIC_RETURN);

	if (is_synthetic && kind == RULE_NONE)
		return stop_walk(cursor, STACK_NO_UNWIND_INFO);
	record_frame(cursor,
		     site->pc - site->region.bias -
			     (is_synthetic ? 0 : site_get_pc_adjustment(site->kind)),
		     site->region.owner);
	if (kind == RULE_ROOT)
		return stop_walk(cursor, STACK_COMPLETE);
	if (site->region.unreadable)
		return stop_walk(cursor, STACK_NO_FILE);
	if (kind == RULE_MALFORMED || (site->region.table && !rule))
		return stop_walk(cursor, STACK_BAD_UNWIND_INFO);
	if (cursor->count == MAX_UNWOUND_FRAMES)
		return stop_walk(cursor, STACK_TOO_DEEP);
	restore_callee_saved(cursor, cursor->count - 1);
	cursor->restored_frame = cursor->count;
	if (kind == RULE_CUSTOM)
		return follow_frame_unwinder(
			cursor, site,
			(struct custom_rule){rule->cfa_register, (int16_t)rule->cfa_offset});
	if (!site->region.table && site->region.unwinder)
		return follow_frame_unwinder(cursor, site, (struct custom_rule){});
	return kind == RULE_NONE ? follow_heuristics(cursor, site, STACK_NO_UNWIND_INFO) :
				   follow_rule(cursor, site, rule);
}

static bool advance_cursor(struct cursor *cursor)
{
	struct walk *walk = &cursor->walk;
	uint64_t pc = cursor->registers.values[walk->arch->pc];
	size_t count = cursor->count;
	struct site site;

	if (!walk_locate(walk, pc, cursor->kind, &site)) {
		if (!count)
			record_frame(cursor, pc, nullptr);
		return stop_walk(cursor,
				 count && is_cleared_link(cursor, pc, get_cursor_sp(cursor)) ?
					 STACK_COMPLETE :
					 STACK_NO_MAPPING);
	}

	const struct rule *rule = site.region.table ? site_rule_get(walk, &site) : nullptr;

	if (site.region.table ? rule && rule->saves.kind <= RULE_FROM_FP :
				!!get_frame_record_rule(&site.region, site.kind))
		take_fast_steps(cursor, &site);
	return cursor->count > count || take_step(cursor, &site, rule);
}

static void walk_stack(struct cursor *cursor, const struct unwind_input *input, enum site_kind kind)
{
	static const struct arch *const arches[] = {[UNWIND_X86_64] = &arch_x86_64,
						    [UNWIND_X86_32] = &arch_x86_32,
						    [UNWIND_ARM64] = &arch_arm64};
	const struct arch *arch = arches[input->arch];
	struct walk *walk = &cursor->walk;

	walk->arch = arch;
	walk->input = input;
	walk->cache = &cursor->unwinder->cache;
	walk->memory = (struct stack_memory){input->windows, input->window_count, arch->word_size};
	walk->address_mask = make_low_mask(arch->address_bits[0]);
	walk->copied_sections = 0;
	walk->budget = WORK_BUDGET;
	walk->lookup_status = LOOKUP_FOUND;
	walk->regions_found = 0;
	cursor->kind = kind;
	cursor->is_pending = false;
	cursor->missing_address = 0;
	cursor->count = cursor->restored_frame = cursor->stack_switches = 0;
	cursor->registers.known = make_low_mask(arch->pc + 1);
	for (unsigned i = 0; i <= arch->pc; i++)
		cursor->registers.values[i] = stack_wrap_address(
			&walk->memory,
			input->registers[arch->input_indices ? arch->input_indices[i] : i]);
	if (input->call_chain.size)
		cursor->status = call_chain_resolve(walk, cursor->unwinder->frames, &cursor->count);
	else
		while (advance_cursor(cursor))
			;
}

struct unwind_result unwinder_run(struct unwinder *unwinder, const struct unwind_input *input,
				  struct code_source *source)
{
	struct cursor cursor; /* too large to clear for every sample */

	cursor.unwinder = unwinder;
	cursor.walk.source = source;
	walk_stack(&cursor, input, input->in_system_call ? SITE_SYSTEM_CALL : SITE_INTERRUPTED);
	/* Hand-written leaf functions often push more than their CFI describes. */
	if (cursor.count == 1 && unwinder->frames[0].owner && !input->in_system_call &&
	    !cursor.walk.lookup_status && !input->call_chain.size &&
	    (cursor.status == STACK_NO_MAPPING || cursor.status == STACK_BAD_UNWIND_INFO)) {
		enum stack_status status = cursor.status;

		walk_stack(&cursor, input, SITE_BAD_CFI);
		if (cursor.count == 1)
			cursor.status = status;
	}
	/* A new thread leaves clone with its parent's link register, and has no caller yet. */
	if (cursor.status != STACK_COMPLETE && cursor.count > 1 && !input->call_chain.size &&
	    unwinder->stack_pointers[0] == input->initial_sp) {
		cursor.count = 1;
		cursor.status = STACK_COMPLETE;
	}
	return (struct unwind_result){
		.pending = cursor.is_pending || cursor.walk.lookup_status == LOOKUP_PENDING,
		.status = cursor.walk.lookup_status ? STACK_NO_FILE : cursor.status,
		.frames = unwinder->frames,
		.stack_pointers = unwinder->stack_pointers,
		.frame_pointers = unwinder->frame_pointers,
		.count = cursor.count,
		.missing_address = cursor.status == STACK_COMPLETE ? 0 : cursor.missing_address,
		.read_windows = cursor.walk.memory.read_windows,
	};
}
