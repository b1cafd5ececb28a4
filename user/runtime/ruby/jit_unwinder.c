/*
 * YJIT's calls between Ruby methods are jumps, so all of them share one native frame. On x86-64
 * that frame contains only pushed registers: three, and up to about a dozen more around some calls.
 * So the first return address above the stack pointer is the frame's own.
 */
#include "runtime/ruby/jit_unwinder.h"

#include "runtime/placeholder.h"
#include "unwind/site_rule.h"

constexpr uint64_t WORD_SIZE = sizeof(uint64_t);
constexpr uint64_t MAX_FRAME_SIZE = 32 * WORD_SIZE;
/* r13, r12 and rbx, in the order in which they are pushed */
static const uint8_t saved_registers[] = {13, 12, 3};

enum caller_kind : uint8_t { CALLER_NONE, CALLER_INTERPRETER, CALLER_GENERATED_CODE };

static enum caller_kind classify_caller(const struct ruby_jit_unwinder *unwinder, struct walk *walk,
					uint64_t return_address)
{
	struct site site;

	if (!walk_locate(walk, return_address, SITE_RETURN, &site))
		return CALLER_NONE;
	if (!site.region.table)
		return site.region.unreadable ? CALLER_NONE : CALLER_GENERATED_CODE;
	if (site.region.serial != unwinder->stack->loop.file_serial)
		return CALLER_NONE;

	const struct rule *rule = site_rule_get_with_call_flags(walk, &site);

	return rule && rule->saves.flags & RULE_AFTER_INDIRECT_CALL ? CALLER_INTERPRETER :
								      CALLER_NONE;
}

static enum caller_kind classify_slot(const struct ruby_jit_unwinder *unwinder, struct walk *walk,
				      uint64_t address)
{
	uint64_t word;

	return stack_read_word(&walk->memory, address, &word) ?
		       classify_caller(unwinder, walk, word) :
		       CALLER_NONE;
}

static void claim_frame(const struct ruby_jit_unwinder *unwinder, struct frame_step *step)
{
	step->frames[step->frame_count - 1] =
		(struct unwound_frame){PLACEHOLDER_JIT_CODE, unwinder->stack->placeholders};
}

static enum step_result leave_frame(struct frame_step *step, uint64_t sp, uint64_t return_slot)
{
	struct stack_memory *memory = &step->walk->memory;
	uint64_t word = 0;

	for (size_t i = 0; i < ARRAY_SIZE(saved_registers); i++) {
		uint64_t address = return_slot - (i + 1) * WORD_SIZE;

		if (address >= sp && stack_read_word(memory, address, &word))
			registers_set(step->registers, saved_registers[i], word);
	}
	stack_read_word(memory, return_slot, &word);
	return frame_step_set_caller(step, return_slot + WORD_SIZE, word, SITE_RETURN);
}

/* ZJIT, and YJIT on arm64 or with --yjit-perf, use a frame pointer, which the heuristics follow. */
static enum step_result unwind_frame(struct frame_unwinder *base, struct frame_step *step)
{
	const struct ruby_jit_unwinder *unwinder =
		container_of(base, struct ruby_jit_unwinder, unwinder);
	struct walk *walk = step->walk;
	const uint64_t *registers = step->registers->values;
	uint64_t sp = registers[walk->arch->sp], fp = registers[walk->arch->fp];

	if ((fp - sp < MAX_FRAME_SIZE &&
	     classify_slot(unwinder, walk, fp + WORD_SIZE) != CALLER_NONE) ||
	    (arch_has_link_register(walk->arch) && step->site->kind != SITE_RETURN &&
	     classify_caller(unwinder, walk, registers[walk->arch->return_register]) ==
		     CALLER_INTERPRETER)) {
		claim_frame(unwinder, step);
		return STEP_DECLINED;
	}
	for (uint64_t offset = 0; offset < MAX_FRAME_SIZE && !arch_has_link_register(walk->arch);
	     offset += WORD_SIZE) {
		/* The stack is aligned to 16 bytes before a call. */
		if ((sp + offset) % 16 == WORD_SIZE &&
		    classify_slot(unwinder, walk, sp + offset) == CALLER_INTERPRETER) {
			claim_frame(unwinder, step);
			return leave_frame(step, sp, sp + offset);
		}
		if (walk->lookup_status == LOOKUP_PENDING)
			break;
	}
	if (walk->lookup_status != LOOKUP_PENDING)
		return STEP_DECLINED;
	step->status = STACK_READ_TIMEOUT;
	return STEP_PENDING;
}

void ruby_jit_unwinder_init(struct ruby_jit_unwinder *unwinder, const struct ruby_stack *stack)
{
	*unwinder = (struct ruby_jit_unwinder){{.unwind_frame = unwind_frame}, stack};
}
