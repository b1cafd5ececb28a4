#include "runtime/python/generated_code.h"

#include "abi/leaf_code.h"
#include "runtime/placeholder.h"

constexpr uint64_t WORD_SIZE = sizeof(uint64_t);
constexpr uint64_t TRAMPOLINE_FRAME_SIZE = 16;
/* Of the JIT's entry stub and one instruction's code together. */
constexpr uint64_t MAX_JIT_FRAME_SIZE = 512;

enum code_kind : uint8_t { NOT_CODE, INTERPRETER_CODE, GENERATED_CODE, FOREIGN_CODE };

/* Classifies the word in the stack at `slot`, and stores it in *address. */
static enum code_kind classify_slot(const struct python_stack *stack, struct walk *walk,
				    uint64_t slot, uint64_t *address)
{
	struct site site;

	if (!stack_read_word(&walk->memory, slot, address) ||
	    !walk_locate(walk, *address, SITE_RETURN, &site))
		return NOT_CODE;
	if (!site.region.table && !site.region.unreadable)
		return GENERATED_CODE;
	return site.region.serial == stack->loop.file_serial ? INTERPRETER_CODE : FOREIGN_CODE;
}

/* Returns the lowest address of an entry frame that is at least `min_address`, or UINT64_MAX. */
static uint64_t find_entry_frame(const struct walk *walk, uint64_t min_address)
{
	struct reader items = python_split_section(walk->input->sections[SECTION_PYTHON]).items;
	uint64_t lowest = UINT64_MAX;

	for (struct python_item item; python_read_item(&items, &item);)
		if (item.is_marker && item.marker == PYTHON_ENTRY_FRAME &&
		    item.value >= min_address)
			lowest = MIN(lowest, item.value);
	return lowest;
}

/* Returns 0 unless the leaf is the x86-64 trampoline that only adjusts sp around its call. */
static uint64_t get_leaf_trampoline_frame_size(const struct unwind_input *input)
{
	/* sub $8, %rsp; call *%rcx; add $8, %rsp; ret */
	static const uint8_t code[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd1, 0x48, 0x83, 0xc4, 8, 0xc3};
	static const struct {
		uint8_t pc_offset, frame_size;
	} states[] = {{0, 8}, {4, 16}, {6, 16}, {10, 8}};

	for (size_t i = 0; input->leaf_code && i < ARRAY_SIZE(states); i++) {
		size_t before_size = MIN(states[i].pc_offset, LEAF_CODE_BEFORE);
		size_t start = states[i].pc_offset - before_size;

		if (!memcmp(input->leaf_code + LEAF_CODE_BEFORE - before_size, code + start,
			    sizeof(code) - start))
			return states[i].frame_size;
	}
	return 0;
}

/* The loop's cold parts are outside its symbol, and are identified by the loop's entry frame. */
static bool is_callee_the_loop(const struct python_stack *stack, const struct frame_step *step,
			       uint64_t sp)
{
	const struct unwound_frame *callee = &step->frames[step->frame_count - 2];
	uint64_t anchor = sp - stack->anchor_depth;

	return interpreter_owns_frame(&stack->loop, callee) &&
	       (callee->address - stack->loop.start < stack->loop.size ||
		(stack->anchor_depth && find_entry_frame(step->walk, anchor) == anchor));
}

static enum step_result unwind_trampoline(const struct python_stack *stack, struct frame_step *step,
					  uint64_t sp)
{
	struct walk *walk = step->walk;
	uint64_t frame_size = TRAMPOLINE_FRAME_SIZE, return_address, fp;

	if (step->frame_count == 1)
		frame_size = get_leaf_trampoline_frame_size(walk->input);
	else if (!is_callee_the_loop(stack, step, sp))
		return STEP_DECLINED;
	if (!frame_size || classify_slot(stack, walk, sp + frame_size - WORD_SIZE,
					 &return_address) != INTERPRETER_CODE)
		return STEP_DECLINED;
	/* In the other form of trampoline, the frame is a frame record. */
	if (registers_get(step->registers, walk->arch->fp, &fp) && fp == sp &&
	    stack_read_word(&walk->memory, sp, &fp))
		registers_set(step->registers, walk->arch->fp, fp);
	return frame_step_set_caller(step, sp + frame_size, return_address, SITE_RETURN);
}

/*
 * Searches for the return address into the loop whose frame contains the next entry frame. A slot
 * that only holds a stale address is rejected by the loop's frame size. The loop has saved all
 * registers of its caller, so the JIT's own frame layout is not needed.
 */
static enum step_result unwind_jit_code(const struct python_frames *frames, struct frame_step *step,
					uint64_t sp)
{
	const struct python_stack *stack = &frames->stack;
	uint64_t loop_frame_size = frames->interpreter.loop_frame_size;
	struct walk *walk = step->walk;
	uint64_t anchor = find_entry_frame(walk, sp), return_address, loop_return_address;

	if (anchor - sp > MAX_JIT_FRAME_SIZE + loop_frame_size)
		return STEP_DECLINED;
	for (uint64_t slot = sp; slot < MIN(anchor, sp + MAX_JIT_FRAME_SIZE); slot += WORD_SIZE) {
		enum code_kind kind = classify_slot(stack, walk, slot, &return_address);
		uint64_t cfa = slot + WORD_SIZE + loop_frame_size;

		/* An extension lies between, so this may be the code of another JIT. */
		if (kind == FOREIGN_CODE)
			break;
		if (kind != INTERPRETER_CODE || cfa <= anchor ||
		    (stack->anchor_depth && cfa - anchor != stack->anchor_depth) ||
		    classify_slot(stack, walk, cfa - WORD_SIZE, &loop_return_address) == NOT_CODE)
			continue;
		registers_set(step->registers, walk->arch->fp, cfa - 2 * WORD_SIZE);
		return frame_step_set_caller(step, slot + WORD_SIZE, return_address, SITE_RETURN);
	}
	return STEP_DECLINED;
}

static enum step_result unwind_frame(struct frame_unwinder *base, struct frame_step *step)
{
	const struct python_frames *frames =
		container_of(base, struct python_generated_unwinder, base)->frames;
	uint64_t sp = step->registers->values[step->walk->arch->sp];
	enum step_result result = unwind_trampoline(&frames->stack, step, sp);

	if (result == STEP_DECLINED && frames->interpreter.loop_frame_size &&
	    frames->stack.layout->minor >= 13)
		result = unwind_jit_code(frames, step, sp);
	if (result == STEP_UNWOUND)
		step->frames[step->frame_count - 1] =
			(struct unwound_frame){PLACEHOLDER_JIT_CODE, frames->placeholders};
	return result;
}

struct python_generated_unwinder python_generated_unwinder_make(const struct python_frames *frames)
{
	return (struct python_generated_unwinder){{.unwind_frame = unwind_frame}, frames};
}
