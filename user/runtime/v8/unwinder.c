#include "runtime/v8/unwinder.h"

#include "unwind/inference/inference.h"
#include "unwind/jit_leaf.h"

constexpr size_t WORD_SIZE = sizeof(uint64_t);

/* What the machine code shows about an interrupted builtin. */
enum builtin_state : uint8_t {
	BUILTIN_HAS_FRAME,
	BUILTIN_IS_FRAMELESS, /* the rule's operand is the offset of the CFA from sp */
	BUILTIN_STATE_UNKNOWN,
};

static uint64_t get_sp(const struct frame_step *step)
{
	return step->registers->values[step->walk->arch->sp];
}

static uint64_t get_fp(const struct frame_step *step)
{
	return step->registers->values[step->walk->arch->fp];
}

static enum step_result follow_frame_pointer(struct frame_step *step)
{
	struct stack_memory *memory = &step->walk->memory;
	uint64_t fp = get_fp(step), caller_fp, return_address;

	if (fp < get_sp(step) || fp % WORD_SIZE || !stack_read_word(memory, fp, &caller_fp) ||
	    !stack_read_word(memory, fp + WORD_SIZE, &return_address))
		return STEP_DECLINED;
	registers_set(step->registers, step->walk->arch->fp, caller_fp);
	return frame_step_set_caller(step, fp + 2 * WORD_SIZE, return_address, SITE_RETURN);
}

/* Returns false, and changes nothing, unless an address in code lies just below the CFA. */
static bool leave_frameless_code(struct frame_step *step, int32_t cfa_offset)
{
	uint64_t cfa = get_sp(step) + cfa_offset, return_address;
	struct site caller;

	return cfa_offset > 0 &&
	       stack_read_word(&step->walk->memory, cfa - WORD_SIZE, &return_address) &&
	       walk_locate(step->walk, return_address, SITE_RETURN, &caller) &&
	       frame_step_set_caller(step, cfa, return_address, SITE_RETURN) == STEP_UNWOUND;
}

static enum rule_kind find_builtin_rule(const struct frame_unwinder *unwinder, struct walk *walk,
					const struct site *site, struct code *code, struct row *row,
					struct custom_rule *custom)
{
	const struct v8_binary *binary = container_of(unwinder, struct v8_binary, builtin_unwinder);
	uint64_t pc = site->pc - site->region.bias;

	if (!v8_layout_is_builtin(&binary->layout, pc))
		return RULE_NONE;
	if (site->kind == SITE_RETURN) {
		row_init_frame_pointer(row, walk->arch);
		return RULE_FULL_ROW;
	}

	bool is_inferred = infer_row(code, pc, false, row) && !row->is_cfa_saved;

	if (is_inferred && row->cfa_register == walk->arch->fp)
		*custom = (struct custom_rule){BUILTIN_HAS_FRAME};
	else if (is_inferred && row->cfa_register == walk->arch->sp && row->cfa_offset <= INT16_MAX)
		*custom = (struct custom_rule){BUILTIN_IS_FRAMELESS, (int16_t)row->cfa_offset};
	else
		*custom = (struct custom_rule){BUILTIN_STATE_UNKNOWN};
	return RULE_CUSTOM;
}

/* Without a proof, as in a bytecode handler, the word at sp is the best evidence. */
static enum step_result unwind_builtin(struct frame_unwinder *unwinder, struct frame_step *step)
{
	uint64_t sp = get_sp(step), fp = get_fp(step);

	/* A CFA just above the frame record means that the frame exists. */
	if (step->rule.kind == BUILTIN_IS_FRAMELESS && sp + step->rule.operand <= fp &&
	    leave_frameless_code(step, step->rule.operand))
		return STEP_UNWOUND;
	if (step->rule.kind == BUILTIN_STATE_UNKNOWN &&
	    v8_is_heap_object(v8_read_frame_slot(&step->walk->memory, sp, fp, V8_SLOT_CONTEXT)) &&
	    leave_frameless_code(step, WORD_SIZE))
		return STEP_UNWOUND;
	return follow_frame_pointer(step);
}

static enum step_result unwind_generated_code(struct frame_unwinder *base, struct frame_step *step)
{
	const struct v8_generated_unwinder *unwinder =
		container_of(base, struct v8_generated_unwinder, unwinder);
	const struct unwind_input *input = step->walk->input;
	uint64_t context = v8_read_frame_slot(&step->walk->memory, get_sp(step), get_fp(step),
					      V8_SLOT_CONTEXT);
	struct row row;

	if (unwinder->owner &&
	    (!unwinder->claims_only_javascript || !context || v8_is_heap_object(context)))
		step->frames[step->frame_count - 1].owner = unwinder->owner;
	if (step->frame_count == 1 && input->leaf_code && jit_leaf_find_row(step->walk, &row) &&
	    leave_frameless_code(step, row.cfa_offset))
		return STEP_UNWOUND;
	return follow_frame_pointer(step);
}

void v8_binary_init_unwinder(struct v8_binary *binary)
{
	binary->builtin_unwinder = (struct frame_unwinder){.find_rule = find_builtin_rule,
							   .unwind_frame = unwind_builtin};
}

void v8_generated_unwinder_init(struct v8_generated_unwinder *unwinder, struct code_owner *owner,
				bool claims_only_javascript)
{
	*unwinder = (struct v8_generated_unwinder){
		{.unwind_frame = unwind_generated_code,
		 .frame_record_owner = claims_only_javascript ? nullptr : owner},
		owner,
		claims_only_javascript};
}
