#include "runtime/php/jit_unwinder.h"

#include "runtime/php/frames.h"
#include "runtime/placeholder.h"
#include "unwind/site_rule.h"

/* The register that holds the running zend_execute_data: r14 or x27. */
static unsigned get_frame_register(const struct arch *arch)
{
	return arch == &arch_arm64 ? 27 : 14;
}

/* Distinguishes opcache's code from other generated code, such as PCRE's. */
static bool is_opcache_code(struct php_jit_unwinder *unwinder, const struct frame_step *step)
{
	constexpr uint64_t MIN_USUAL_BUFFER_SIZE = 16 << 20; /* PCRE maps 64 KiB at a time */
	const struct code_region *region = &step->site->region;
	struct section_view section = step->walk->input->sections[SECTION_PHP];
	uint64_t running_frame = step->registers->values[get_frame_register(step->walk->arch)];

	if (unwinder->buffer_address)
		return region_contains(region, unwinder->buffer_address);
	for (const struct php_frame *frame = nullptr;
	     (frame = php_section_get_next_frame(section, frame));)
		if (frame->address == running_frame)
			return true;
	return region->end - region->start >= MIN_USUAL_BUFFER_SIZE;
}

/* Sets body_pc and body_row. Nearly all of the function has one row, so a majority finds it. */
static bool find_loop_body(struct php_jit_unwinder *unwinder, struct walk *walk)
{
	constexpr uint64_t PROBE_COUNT = 9;
	struct php_code_range loop = unwinder->binary->loop;
	struct row *body = &unwinder->body_row;
	uint64_t body_pc = 0;
	int lead = 0;

	for (uint64_t probe = 1; probe <= PROBE_COUNT; probe++) {
		uint64_t pc =
			unwinder->bias + loop.start +
			loop.size / (PROBE_COUNT + 1) / sizeof(uint32_t) * sizeof(uint32_t) * probe;
		struct site site;
		struct row scratch;
		const struct rule *rule =
			walk_locate(walk, pc, SITE_INTERRUPTED, &site) && site.region.table ?
				site_rule_get(walk, &site) :
				nullptr;
		const struct row *row =
			rule && rule->saves.kind <= RULE_FULL_ROW ?
				rule_cache_get_row(walk->cache, walk->arch, rule, &scratch) :
				nullptr;

		if (!row || row->is_inferred)
			return false;
		if (!lead) {
			*body = *row;
			body_pc = pc;
		}
		lead += row->cfa_register == body->cfa_register &&
					row->cfa_offset == body->cfa_offset ?
				1 :
				-1;
	}
	if (row_has_rule(body, body->return_register, REGISTER_AT_OFFSET))
		unwinder->body_pc = body_pc;
	return unwinder->body_pc;
}

/* Whether execute_ex() would return to one of its callers, if its body ran with `sp`. */
static bool is_loop_sp(const struct php_jit_unwinder *unwinder, const struct frame_step *step,
		       uint64_t sp)
{
	const struct row *row = &unwinder->body_row;
	struct walk *walk = step->walk;
	uint64_t base = sp, return_address;

	if (row->cfa_register != walk->arch->sp &&
	    (row->cfa_register != walk->arch->fp ||
	     !registers_get(step->registers, walk->arch->fp, &base) || base < sp))
		return false;
	if (!stack_read_word(&walk->memory,
			     base + row->cfa_offset + row->rules[row->return_register].value,
			     &return_address))
		return false;
	for (size_t i = 0; i < PHP_ENTRY_COUNT; i++)
		if (php_code_range_contains(unwinder->binary->entries[i],
					    (return_address & walk->address_mask) - unwinder->bias))
			return true;
	return false;
}

/* Returns the stack pointer of the body of execute_ex(), or 0. */
static uint64_t find_loop_sp(const struct php_jit_unwinder *unwinder, const struct frame_step *step)
{
	/* On x86-64: nothing, the return address and padding of a stub, or a trace exit's
	 * registers. */
	static const uint16_t pushed_sizes[] = {0, 8, 16, 24, 32, 256, 264, 272};
	const struct arch *arch = step->walk->arch;
	const struct row *row = &unwinder->body_row;
	uint64_t sp = step->registers->values[arch->sp];

	/* On arm64, the frame pointer still points to the loop's frame record. */
	if (arch == &arch_arm64 && row->cfa_register == arch->sp &&
	    row_has_rule(row, arch->fp, REGISTER_AT_OFFSET)) {
		uint64_t loop_sp = step->registers->values[arch->fp] - row->rules[arch->fp].value -
				   row->cfa_offset;

		return loop_sp >= sp && is_loop_sp(unwinder, step, loop_sp) ? loop_sp : 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(pushed_sizes); i++)
		if (is_loop_sp(unwinder, step, sp + pushed_sizes[i]))
			return sp + pushed_sizes[i];
	return 0;
}

/*
 * A loop in generated code may never be sampled in the interpreter's file. Looking that file up
 * attaches it. Returns false while that is pending.
 */
static bool attach_interpreter(const struct live_process *process, struct code_source *source)
{
	struct code_region region;
	bool is_pending = process->space && address_space_is_pending(process->space);

	for (const struct address_space *space = process->space; space; space = space->inherited)
		vector_for_each(mapping, &space->mappings)
			if (mapping->binary &&
			    php_is_interpreter_name(binary_get_path(mapping->binary)))
				is_pending |= source->find_region(source, mapping->start,
								  &region) == LOOKUP_PENDING;
	return !is_pending;
}

static enum step_result unwind_frame(struct frame_unwinder *base, struct frame_step *step)
{
	struct php_jit_unwinder *unwinder = container_of(base, struct php_jit_unwinder, unwinder);

	if (!unwinder->binary->loop.start && !unwinder->has_searched_mappings) {
		if (!attach_interpreter(unwinder->process, step->walk->source))
			return STEP_PENDING;
		unwinder->has_searched_mappings = true;
	}
	if (!unwinder->binary->settings.current_frame || !is_opcache_code(unwinder, step) ||
	    (!unwinder->body_pc && !find_loop_body(unwinder, step->walk)))
		return STEP_DECLINED;

	uint64_t sp = find_loop_sp(unwinder, step);

	if (!sp)
		return STEP_DECLINED;
	unwinder->buffer_address = step->site->pc;
	step->frames[step->frame_count - 1] =
		(struct unwound_frame){PLACEHOLDER_JIT_CODE, unwinder->placeholders};
	return frame_step_set_caller(step, sp, unwinder->body_pc, SITE_INTERRUPTED);
}

void php_jit_unwinder_init(struct php_jit_unwinder *unwinder, const struct php_binary *binary,
			   const struct live_process *process, struct code_owner *placeholders)
{
	*unwinder = (struct php_jit_unwinder){.unwinder.unwind_frame = unwind_frame,
					      .binary = binary,
					      .process = process,
					      .placeholders = placeholders};
}
