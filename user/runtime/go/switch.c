#include "runtime/go/switch.h"

#include "abi/go.h"
#include "unwind/cfi/expression.h"

enum {
	ARM64_GROWING_LINK = 3, /* passes the caller's link register to morestack */
	/* Offset from cgocallback's sp to the saved sp of the system stack. */
	X86_SAVED_SP_OFFSET = 0,
	ARM64_SAVED_SP_OFFSET = 16,
	MAX_YIELD_DEPTH = 4, /* newstack and its callee, each perhaps behind a wrapper */
};

static_assert(sizeof(struct go_stacks) <= SECTION_COPY_SIZE);

/* Returns the thread's state as it was when the current frame was the innermost. */
static struct go_stacks *get_stacks(const struct frame_step *step)
{
	return walk_get_section_copy(step->walk, SECTION_GO);
}

static bool is_on_goroutine(const struct go_stacks *stacks, uint64_t sp)
{
	return sp >= stacks->bottom && sp < stacks->top;
}

/* Unwinds the current frame, whose stack pointer is `sp`. */
static enum step_result unwind_frame_at(struct frame_step *step, uint64_t sp)
{
	const struct arch *arch = step->walk->arch;
	struct expression_context context = {step->registers, &step->walk->memory};
	struct registers caller;
	struct row row;

	registers_set(step->registers, arch->sp, sp);
	go_init_plain_row(arch, step->rule.operand, &row);
	if (!row_apply(&row, arch->sp, &context, &caller))
		return frame_step_end_walk(step, step->walk->memory.fault);
	*step->registers = caller;
	return frame_step_set_caller(step, caller.values[arch->sp],
				     caller.values[arch->return_register], SITE_RETURN);
}

/* Clears `field` after reading it, so that a walk cannot loop through one suspension point. */
static uint64_t consume_value(__u64 *field)
{
	uint64_t value = *field;

	*field = 0;
	return value;
}

/* Returns true if any of the nearest `max_depth` callees has a name in `names`. */
static bool is_calling(const struct frame_step *step, size_t max_depth, const char *const names[])
{
	const struct code_region *region = &step->site->region;
	const struct go_table *table =
		container_of(region->unwinder, struct go_unwinder, base)->table;
	struct go_function callee;

	for (size_t depth = 1; depth <= max_depth && depth < step->frame_count; depth++) {
		const struct unwound_frame *frame = &step->frames[step->frame_count - 1 - depth];

		if (frame->owner != region->owner || !go_table_find(table, frame->address, &callee))
			continue;
		for (const char *const *name = names; *name; name++)
			if (strcmp(callee.name, *name) == 0)
				return true;
	}
	return false;
}

/* morestack also preempts goroutines, after which the thread may run a different goroutine. */
static bool has_yielded(const struct frame_step *step)
{
	static const char *const names[] = {"runtime.gopreempt_m", "runtime.goschedImpl",
					    "runtime.preemptPark", nullptr};

	return is_calling(step, MAX_YIELD_DEPTH, names);
}

/* A thread created by C runs these functions on its own stack, partly without a current g. */
static bool is_acquiring_or_releasing_m(const struct frame_step *step)
{
	static const char *const names[] = {"runtime.load_g", "runtime.needm",
					    "runtime.needAndBindM", "runtime.dropm", nullptr};

	return is_calling(step, 1, names);
}

static enum step_result resume_goroutine(struct frame_step *step, uint64_t sp, enum site_kind kind)
{
	const struct arch *arch = step->walk->arch;
	struct go_stacks *stacks = get_stacks(step);

	if (!is_on_goroutine(stacks, sp) || !stacks->pc)
		return frame_step_end_walk(step, STACK_SWITCH_UNRESOLVED);
	if (arch_has_link_register(arch)) {
		registers_set(step->registers, arch->return_register, stacks->link);
		registers_set(step->registers, ARM64_GROWING_LINK, stacks->link);
	}
	return frame_step_set_caller(step, sp, consume_value(&stacks->pc), kind);
}

/* cgocallback has an equal-sized frame on each stack; both are reported as one frame. */
static enum step_result unwind_callback(struct frame_step *step, uint64_t sp)
{
	struct walk *walk = step->walk;
	struct go_stacks *stacks = get_stacks(step);
	int saved_offset =
		arch_has_link_register(walk->arch) ? ARM64_SAVED_SP_OFFSET : X86_SAVED_SP_OFFSET;
	uint64_t previous_sp;

	if (!stacks->system_sp && !stacks->top && step->site->kind == SITE_RETURN &&
	    !is_acquiring_or_releasing_m(step))
		return frame_step_end_walk(step, STACK_SWITCH_UNRESOLVED);
	if (is_on_goroutine(stacks, sp)) {
		stacks->sp = sp + step->rule.operand + arch_get_call_push_size(walk->arch);
		sp = stacks->system_sp;
	}
	if (sp == stacks->system_sp &&
	    stack_read_word(&walk->memory, sp + saved_offset, &previous_sp))
		stacks->system_sp = previous_sp > sp ? previous_sp : 0;
	return unwind_frame_at(step, sp);
}

enum step_result go_follow_stack_switch(struct frame_unwinder *unwinder, struct frame_step *step)
{
	struct go_stacks *stacks = get_stacks(step);
	uint64_t sp = step->registers->values[step->walk->arch->sp];
	bool on_goroutine = is_on_goroutine(stacks, sp);
	bool has_called = step->site->kind == SITE_RETURN;
	uint64_t link = step->registers->values[ARM64_GROWING_LINK];

	switch (step->rule.kind) {
	case GO_TO_SYSTEM_STACK:
		if (!on_goroutine)
			sp = consume_value(&stacks->sp);
		return is_on_goroutine(stacks, sp) ?
			       unwind_frame_at(step, sp) :
			       frame_step_end_walk(step, STACK_SWITCH_UNRESOLVED);
	case GO_TO_GROW_STACK:
		if (on_goroutine && !has_called)
			return unwind_frame_at(step, sp);
		return has_yielded(step) ? frame_step_end_walk(step, STACK_COMPLETE) :
					   resume_goroutine(step, stacks->sp, SITE_RETURN);
	case GO_TO_SCHEDULER:
		return on_goroutine && !has_called ? unwind_frame_at(step, sp) :
						     frame_step_end_walk(step, STACK_COMPLETE);
	case GO_TO_CALLBACK:
		return unwind_callback(step, sp);
	case GO_TO_GOROUTINE:
		return on_goroutine ? resume_goroutine(step, sp, SITE_INTERRUPTED) :
				      unwind_frame_at(step, sp);
	default:
		registers_invalidate(step->registers, ARM64_GROWING_LINK);
		return link ? frame_step_set_caller(step, sp, link, SITE_RETURN) :
			      frame_step_end_walk(step, STACK_SWITCH_UNRESOLVED);
	}
}
