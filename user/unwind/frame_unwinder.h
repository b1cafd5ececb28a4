/*
 * How a language runtime takes part in unwinding. A frame unwinder is attached to a code region,
 * and has priority over the region's CFI and over the heuristics. Its callbacks perform no I/O.
 */
#pragma once

#include "unwind/walk.h"

enum step_result : uint8_t {
	STEP_UNWOUND,  /* `registers` and `caller_kind` describe the caller */
	STEP_ENDED,    /* there is no next frame, for the reason in `status` */
	STEP_PENDING,  /* defers the sample; `status` applies if it cannot be deferred any longer */
	STEP_DECLINED, /* nothing was changed, and the heuristics apply */
};

/* The content of a RULE_CUSTOM. The rule cache stores it without interpreting it. */
struct custom_rule {
	uint8_t kind;
	int16_t operand;
};

struct frame_step {
	struct walk *walk; /* has the copied stack, and the sample's sections */
	const struct site *site;
	struct custom_rule rule; /* zero in a region without a file */
	/* Leaf first. The last is that of `site`; the callback may change its address and owner. */
	struct unwound_frame *frames;
	size_t frame_count;
	struct registers *registers; /* of `site`; the callback sets at least sp and pc */
	enum site_kind caller_kind;  /* initially SITE_RETURN */
	enum stack_status status;
};

/* Embed this struct, and use container_of. */
struct frame_unwinder {
	/*
	 * For a region with a file; may be nullptr. Returns RULE_FULL_ROW with `row`, RULE_CUSTOM
	 * with `custom`, RULE_ROOT, RULE_MALFORMED, or RULE_NONE to use the CFI. The result is
	 * cached for all processes, so it must depend only on the file.
	 */
	enum rule_kind (*find_rule)(const struct frame_unwinder *unwinder, struct walk *walk,
				    const struct site *site, struct code *code, struct row *row,
				    struct custom_rule *custom);
	/* Called for each frame with a RULE_CUSTOM, and for each in a region without a file. */
	enum step_result (*unwind_frame)(struct frame_unwinder *unwinder, struct frame_step *step);
	/*
	 * For a region without a file. If set, each frame that has made a call has a frame record.
	 * It gets this owner, and needs unwind_frame only if that record cannot be read.
	 */
	void *frame_record_owner;
};

static inline enum step_result frame_step_set_caller(struct frame_step *step, uint64_t sp,
						     uint64_t pc, enum site_kind kind)
{
	registers_set(step->registers, step->walk->arch->sp, sp);
	registers_set(step->registers, step->walk->arch->pc, pc);
	step->caller_kind = kind;
	return STEP_UNWOUND;
}

static inline enum step_result frame_step_end_walk(struct frame_step *step,
						   enum stack_status status)
{
	step->status = status;
	return STEP_ENDED;
}
