#include "unwind/inference/inference.h"

#include "unwind/inference/path_search.h"

enum {
	MAX_STEPS = 16384,	   /* of one search; unrolled assembly is long */
	MAX_START_STEPS = 4096,	   /* of a search from a candidate start */
	MAX_START_DISTANCE = 4096, /* maximum distance from the pc to a function start */
	MAX_START_CANDIDATES = 128,
	MAX_FRAMELESS_STEPS = 512,
	MAX_STACK_ARGUMENTS_SIZE = 64,
	MAX_PROLOGUE_SIZE = 24, /* after the frame pointer is set */
};

/* The evidence for a row, weakest first. */
enum confidence {
	NO_ROW,
	BY_LOSSY_JUMP,	      /* BY_JUMP, in code that preserves no registers */
	BY_JUMP,	      /* an indirect jump, assumed to be a tail call */
	BY_SWITCH,	      /* a start that may reach the pc through a jump table */
	BY_PADDED_CALL,	      /* a start whose path crosses an apparent function end */
	BY_FRAMELESS_START,   /* a start without evidence for or against */
	BY_FRAMED_START,      /* such a start, with a prologue */
	BY_MISALIGNED_RETURN, /* a return after a call that no compiler would make */
	CONFIDENT,
};

static bool keeps_registers(const struct row *row)
{
	for (uint64_t remaining = row->changed; remaining;)
		if (!row_has_rule(row, pop_lowest_register(&remaining), REGISTER_AT_OFFSET))
			return false;
	return true;
}

/*
 * Compilers align the stack at calls. A path with a misaligned call has probably continued past a
 * noreturn call into the next function.
 */
static bool has_misaligned_call(const struct search *search, int32_t *frame_size)
{
	const struct path *path = &search->path;

	return path->call_count && !arch_has_link_register(search->arch) &&
	       value_get_difference(path->state.registers[search->arch->sp], path->sp_at_call,
				    frame_size) &&
	       (*frame_size < 0 || (*frame_size + search->arch->word_size) % CALL_ALIGNMENT);
}

/* Computes `out` at a return or an indirect jump, and returns its confidence. */
static enum confidence classify_exit(struct search *search, struct row *out)
{
	const struct arch *arch = search->arch;
	struct path *path = &search->path;
	bool is_exit = search->instruction.flow == FLOW_RETURN || path->has_popped;
	int32_t frame_size;

	path_state_run(&path->state, arch, &search->instruction);

	bool has_row = path_state_get_start_row(&path->state, arch, out);

	/* A frame pointer stays valid even if callees pop their arguments, as in some JITs. */
	if (!arch_has_link_register(arch) && path_state_has_left_frame(&path->state, arch) &&
	    (!has_row || (out->cfa_register == arch->sp && path->call_count && is_exit))) {
		row_init_frame_pointer(out, arch);
		out->is_inferred = true;
		return CONFIDENT;
	}
	if (!has_row)
		return NO_ROW;
	if (has_misaligned_call(search, &frame_size))
		return path->is_past_padded_call || !is_exit || frame_size < 0 ?
			       NO_ROW :
			       BY_MISALIGNED_RETURN;
	if (search->instruction.flow == FLOW_RETURN || keeps_registers(out))
		return is_exit ? CONFIDENT : BY_JUMP;
	/* With sp from some other register, this is a jump to another stack. */
	if (out->is_cfa_saved || (out->cfa_register != arch->sp && out->cfa_register != arch->fp))
		return NO_ROW;
	return is_exit ? CONFIDENT : BY_LOSSY_JUMP;
}

/*
 * A prologue may store relative to sp what the epilogue loads relative to fp. To match those slots,
 * the path needs the offset between the two registers.
 */
static void relate_fp_to_sp(struct search *search, uint64_t pc)
{
	const struct arch *arch = search->arch;
	struct instruction instruction;
	const struct effect *first = &instruction.effects[0];
	struct path_state state;
	int32_t distance;

	for (uint64_t look_back = MAX_PROLOGUE_SIZE; look_back;
	     look_back -= arch->instruction_alignment) {
		uint64_t address = pc - look_back;

		code_decode(search->code, address, &instruction);
		if (instruction.effect_count != 1 || first->kind != EFFECT_SET ||
		    first->number != arch->fp || first->base != arch->sp)
			continue;
		path_state_init(&state);
		while (address < pc &&
		       (instruction.flow == FLOW_NEXT || instruction.flow == FLOW_THUNK_CALL)) {
			path_state_run(&state, arch, &instruction);
			address += instruction.size;
			code_decode(search->code, address, &instruction);
		}
		if (address == pc && value_get_difference(state.registers[arch->fp],
							  state.registers[arch->sp], &distance))
			search->path.state.registers[arch->sp] =
				(struct value){.base = arch->fp, .offsets = {-distance}};
		return;
	}
}

static enum confidence search_for_exit(struct search *search, uint64_t pc, bool is_return,
				       struct row *out)
{
	enum confidence best = NO_ROW;
	struct row row;

	search_start(search, pc, MAX_STEPS);
	if (is_return) {
		path_state_run(&search->path.state, search->arch,
			       &(struct instruction){.flow = FLOW_CALL});
		search_record_call(search);
	} else {
		relate_fp_to_sp(search, pc);
	}
	while (best != CONFIDENT && search_advance(search)) {
		if (search->instruction.flow != FLOW_RETURN &&
		    search->instruction.flow != FLOW_INDIRECT_JUMP)
			continue;

		enum confidence confidence = classify_exit(search, &row);

		search->has_exit = true;
		if (confidence > best) {
			best = confidence;
			search->calls_to_result = search->path.call_count;
			search->is_result_from_jump =
				search->instruction.flow == FLOW_INDIRECT_JUMP;
			search->jump_to_result = search->path.forward_jump;
			*out = row;
		}
	}
	return best;
}

enum evidence { EVIDENCE_AGAINST = -1, EVIDENCE_NONE, EVIDENCE_FOR, EVIDENCE_PROLOGUE };

/* Returns the current instruction's evidence that the search began at a function start. */
static enum evidence get_start_evidence(const struct search *search)
{
	const struct arch *arch = search->arch;
	enum flow flow = search->instruction.flow;
	int32_t depth;

	if (!value_get_difference(value_make_initial(arch->sp),
				  search->path.state.registers[arch->sp], &depth))
		return EVIDENCE_NONE;
	if (depth < 0)
		return EVIDENCE_AGAINST;
	if (search->path.call_count)
		return EVIDENCE_NONE;
	if (depth == 2 * arch->word_size - arch_get_call_push_size(arch) &&
	    path_state_has_frame(&search->path.state, arch))
		return EVIDENCE_PROLOGUE;
	if (flow == FLOW_RETURN && depth != instruction_get_sp_change(arch, &search->instruction))
		return EVIDENCE_AGAINST;
	if (flow_is_call(flow))
		return depth && (depth + arch_get_call_push_size(arch)) % CALL_ALIGNMENT == 0 ?
			       EVIDENCE_FOR :
			       EVIDENCE_AGAINST;
	return flow == FLOW_RETURN ? EVIDENCE_FOR : EVIDENCE_NONE;
}

static bool is_switch(const struct search *search)
{
	return search->instruction.flow == FLOW_INDIRECT_JUMP && !search->path.has_popped;
}

/* Computes the row at `pc` for a function that begins at `start`. Returns the confidence. */
static enum confidence search_from_start(struct search *search, uint64_t start, uint64_t pc,
					 bool is_return, struct row *out)
{
	const struct path *path = &search->path;
	enum evidence evidence = EVIDENCE_NONE;
	enum confidence reach = NO_ROW;
	bool has_switch = false;
	struct row row;

	search_start(search, start, MAX_START_STEPS);
	while (search_advance(search)) {
		enum evidence weight = get_start_evidence(search);

		/* Code with a frame pointer may modify sp arbitrarily. */
		if (weight == EVIDENCE_AGAINST && evidence != EVIDENCE_PROLOGUE)
			return NO_ROW;
		evidence = MAX(evidence, weight);
		if (reach)
			continue;
		if (path->pc == pc && (path->has_just_called || !is_return)) {
			if (!path_state_get_end_row(&path->state, search->arch, out))
				return NO_ROW;
			reach = out->cfa_offset > arch_get_call_push_size(search->arch) ?
					BY_FRAMED_START :
					BY_FRAMELESS_START;
			/* An endless loop is padded too. */
			if (path->is_past_padded_call && !is_return && search->has_exit)
				reach = BY_PADDED_CALL;
		} else if (is_switch(search) &&
			   path_state_get_end_row(&path->state, search->arch, &row) &&
			   row.cfa_offset > arch_get_call_push_size(search->arch)) {
			/* The case addresses are unknown, but every case starts with this frame. */
			has_switch = true;
			*out = row;
		}
	}
	if (search->code->budget < 0)
		return NO_ROW;
	if (!reach)
		return has_switch ? BY_SWITCH : NO_ROW;
	return evidence >= EVIDENCE_FOR && reach != BY_PADDED_CALL ? CONFIDENT : reach;
}

/* Selects the function start with the highest confidence; the nearest wins a tie. */
static enum confidence search_for_start(struct search *search, uint64_t pc, bool is_return,
					struct row *out)
{
	const struct arch *arch = search->arch;
	enum confidence best = NO_ROW;
	int candidates = 0;
	struct row row;

	for (uint64_t look_back = is_return * arch->instruction_alignment;
	     look_back <= MIN(pc, MAX_START_DISTANCE) && candidates < MAX_START_CANDIDATES;
	     look_back += arch->instruction_alignment) {
		if (!arch->may_start_function(search->code, pc - look_back))
			continue;
		candidates++;

		enum confidence confidence =
			search_from_start(search, pc - look_back, pc, is_return, &row);

		if (confidence > best) {
			best = confidence;
			search->best_start = pc - look_back;
			*out = row;
		}
		if (best == CONFIDENT)
			break;
	}
	return best;
}

/*
 * A function's cold part may end in a noreturn call, directly before another function's cold part.
 * That part jumps back into a function that has a path to the jump, but no path to `pc`.
 */
static bool has_left_by_another_function(struct search *search, uint64_t pc, bool is_return)
{
	struct forward_jump forward_jump = search->jump_to_result;
	struct row row;

	return search->calls_to_result && forward_jump.to > pc &&
	       search_for_start(search, forward_jump.to, false, &row) == CONFIDENT &&
	       search->best_start > pc &&
	       search_from_start(search, search->best_start, forward_jump.from, false, &row) ==
		       CONFIDENT &&
	       search_from_start(search, search->best_start, pc, is_return, &row) == NO_ROW;
}

static bool is_frame_pointer_row(const struct arch *arch, const struct row *row)
{
	return row->cfa_register == arch->fp && row_has_rule(row, arch->fp, REGISTER_AT_OFFSET) &&
	       row->rules[arch->fp].value == -row->cfa_offset;
}

bool infer_row(struct code *code, uint64_t pc, bool is_return, struct row *out)
{
	scoped(memory) struct search *search = search_create(code);
	struct instruction call;
	struct row row;

	if (is_return) {
		code_decode(code, pc - code->arch->call_sizes[0], &call);
		is_return = call.flow != FLOW_THUNK_CALL;
	}

	enum confidence by_exit = search_for_exit(search, pc, is_return, out);

	/* Past a call that never returns, sp may be off by its arguments. Other bases are not. */
	if (by_exit == CONFIDENT &&
	    (!search->calls_to_result || out->cfa_register != code->arch->sp)) {
		if ((search->calls_to_result || search->is_result_from_jump) &&
		    !is_frame_pointer_row(code->arch, out))
			out->certainty = ROW_LIKELY;
		return true;
	}

	int32_t highest_access = search->highest_access;
	enum confidence by_start = search_for_start(search, pc, is_return, &row);

	if (by_start < by_exit && has_left_by_another_function(search, pc, is_return))
		return false;
	if (by_start > by_exit || by_start == CONFIDENT)
		*out = row;

	enum confidence best = MAX(by_start, by_exit);

	out->certainty = best == CONFIDENT || best == BY_FRAMED_START ? ROW_LIKELY : ROW_WEAK;
	/* Accesses far above the supposed frame show a larger one, as between computed gotos. */
	return best == CONFIDENT ||
	       (best && (out->cfa_register != code->arch->sp ||
			 highest_access - MAX_STACK_ARGUMENTS_SIZE <= out->cfa_offset));
}

enum call_match infer_call_match(struct code *code, uint64_t target, uint64_t pc,
				 const struct row *row)
{
	scoped(memory) struct search *search = search_create(code);
	const struct path *path = &search->path;
	const struct arch *arch = code->arch;
	bool has_reached = false;
	int32_t height;

	if (row->is_cfa_saved)
		return CALL_MATCH_UNKNOWN;
	search_start(search, target, MAX_STEPS);
	while (search_advance(search)) {
		if (path->pc != pc)
			continue;
		if (!value_get_difference(value_make_initial(arch->sp),
					  path->state.registers[row->cfa_register], &height))
			return CALL_MATCH_UNKNOWN;
		if (height + arch_get_call_push_size(arch) == row->cfa_offset)
			return CALL_MATCH_CONFIRMED;
		/* A path past a call that never returns may arrive with another sp. */
		has_reached |= !path->is_past_padded_call;
	}
	if (!has_reached &&
	    (search->has_unknown_successor || search->steps_left < 0 || code->budget < 0))
		return CALL_MATCH_UNKNOWN;
	return CALL_MATCH_REFUTED;
}

bool infer_row_from_start(struct code *code, uint64_t start, uint64_t pc, struct row *out)
{
	scoped(memory) struct search *search = search_create(code);

	return search_from_start(search, start, pc, false, out);
}

bool infer_is_frameless(struct code *code, uint64_t pc)
{
	scoped(memory) struct search *search = search_create(code);
	const struct arch *arch = code->arch;
	const struct value *registers = search->path.state.registers;
	int32_t depth, distance;

	search_start(search, pc, MAX_FRAMELESS_STEPS);
	while (search_advance(search) && !search->path.call_count) {
		if (!value_get_difference(value_make_initial(arch->sp), registers[arch->sp],
					  &depth))
			continue;
		if (search->instruction.flow == FLOW_INDIRECT_JUMP && !depth)
			return true;
		if (value_get_difference(registers[arch->fp], registers[arch->sp], &distance) &&
		    !distance)
			return depth == 2 * arch->word_size - arch_get_call_push_size(arch);
	}
	return false;
}
