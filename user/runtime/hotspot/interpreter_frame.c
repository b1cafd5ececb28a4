/* Frames of HotSpot's template interpreter, and the adapters between it and compiled code. */
#include "runtime/hotspot/java_step.h"

/* Slots of a frame, in bytes below its frame pointer. */
constexpr uint64_t SENDER_SP_SLOT = 1 * JAVA_WORD_SIZE;
constexpr uint64_t METHOD_SLOT = 3 * JAVA_WORD_SIZE;
/* How far the slot of the constant pool cache is above that of the bytecode pointer. */
constexpr uint64_t POOL_CACHE_DISTANCE = 2 * JAVA_WORD_SIZE;
/* How far above a frame its caller's sp can be: the arguments and locals lie between. */
constexpr uint64_t MAX_LOCALS_SIZE = 64 << 10;
/* A return address this close before the pc is that of a callee which has just returned. */
constexpr uint64_t RETURN_ENTRY_SIZE = 48;

/* Registers are in DWARF's numbering. */
struct interpreter_convention {
	uint8_t bytecode_slot;
	uint8_t bytecode_register;
	uint8_t method_register;    /* during a call */
	uint8_t sender_sp_register; /* likewise */
	uint8_t return_register;    /* holds the return address while the locals are pushed */
};

static const struct interpreter_convention *get_convention(const struct java_step *step)
{
	enum { RAX = 0, RBX = 3, R13 = 13 };
	static const struct interpreter_convention x86_64 = {64, R13, RBX, R13, RAX};
	static const struct interpreter_convention arm64_until_18 = {72, 22, 12, 13, 30};
	static const struct interpreter_convention arm64 = {72, 22, 12, 19, 30};

	if (step->step->walk->input->arch == UNWIND_X86_64)
		return &x86_64;
	return step->unwinder->vm->version <= 18 ? &arm64_until_18 : &arm64;
}

static bool has_link_register(const struct java_step *step)
{
	return arch_has_link_register(step->step->walk->arch);
}

static bool is_just_above(uint64_t address, uint64_t base)
{
	return address - base < MAX_LOCALS_SIZE;
}

bool java_step_has_interpreter_fp(const struct java_step *step)
{
	uint64_t sender_sp = java_step_read_stack(step, step->fp - SENDER_SP_SLOT);

	/* On arm64, a frame may be built in the unused part of its caller's expression stack. */
	return is_just_above(sender_sp, step->fp) ||
	       (has_link_register(step) && is_just_above(step->fp, sender_sp));
}

/* Returns false, and leaves the frame as it is, unless a method is at `address`. */
static bool name_frame(struct java_step *step, uint64_t address, const uint64_t *bytecode_pointers,
		       size_t pointer_count)
{
	struct java_method *method;
	uint64_t slot = step->fp - get_convention(step)->bytecode_slot + POOL_CACHE_DISTANCE;
	uint64_t pool_cache = pointer_count ? java_step_read_stack(step, slot) : 0;

	if (!address || address % JAVA_WORD_SIZE)
		return false;

	enum cache_result result = hotspot_cache_find_method(step->unwinder->cache, &step->sample,
							     address, pool_cache, &method);

	/* If it is pending, the walk goes on, so that one batch serves all its methods. */
	if (result != CACHE_FOUND)
		return false;

	/* A call passes through the abstract method that it names. */
	if (!pointer_count && !method->bytecode_size)
		return false;

	uint64_t index = pointer_count && method->bytecode_size ? UINT64_MAX : 0;

	/* A pointer outside the bytecode shows that the slot or the method is stale. */
	for (size_t i = 0; i < pointer_count && index > method->bytecode_size; i++)
		index = bytecode_pointers[i] - method->bytecode_address;
	if (index > method->bytecode_size)
		return false;
	*step->frame = (struct unwound_frame){index, &method->owner};
	return true;
}

static void name_frame_as_interpreter(struct java_step *step)
{
	struct code_blob *blob = java_step_find_blob(step, step->pc);

	if (blob && blob->stub_name)
		*step->frame = (struct unwound_frame){0, &blob->owner};
}

bool java_step_unwind_adapter(struct java_step *step)
{
	const struct interpreter_convention *convention = get_convention(step);
	uint64_t sender_sp = java_step_get_register(step, convention->sender_sp_register);
	uint64_t in_register = java_step_get_register(step, convention->return_register);
	uint64_t on_stack = has_link_register(step) ? 0 : java_step_read_stack(step, step->sp);
	const struct java_caller candidates[] = {
		{on_stack, step->sp + JAVA_WORD_SIZE, step->fp},
		{on_stack, sender_sp, step->fp},
		{in_register, has_link_register(step) ? step->sp : 0, step->fp},
		{in_register, sender_sp, step->fp},
		{in_register, step->sp, step->fp},
	};

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++)
		if (is_just_above(candidates[i].sp, step->sp) &&
		    java_step_try_caller(step, candidates[i]))
			return true;
	return false;
}

static bool name_entered_method(struct java_step *step)
{
	uint64_t method = java_step_get_register(step, get_convention(step)->method_register);

	if (!name_frame(step, method, nullptr, 0))
		name_frame_as_interpreter(step);
	return true;
}

/* On x86-64, a register has the caller's sp from the call until it gets the bytecode pointer. */
static bool unwind_method_entry(struct java_step *step)
{
	const struct interpreter_convention *convention = get_convention(step);
	uint64_t sender_sp = java_step_get_register(step, convention->sender_sp_register);
	uint64_t sp = step->sp, fp = step->fp;
	bool is_linked = fp >= sp && fp < sender_sp;
	const struct java_caller candidates[] = {
		{is_linked ? java_step_read_stack(step, fp + JAVA_WORD_SIZE) : 0, sender_sp,
		 java_step_read_stack(step, fp)},
		{java_step_read_stack(step, sp), sender_sp, fp},
		{java_step_get_register(step, convention->return_register), sender_sp, fp},
	};

	for (size_t i = 0; i < ARRAY_SIZE(candidates) && is_just_above(sender_sp, sp); i++)
		if (step->pc - candidates[i].pc >= RETURN_ENTRY_SIZE &&
		    java_step_try_caller(step, candidates[i]))
			return name_entered_method(step);
	return false;
}

/* On arm64, a register always has the running method, so it shows whose frame fp points to. */
static bool unwind_arm64_frameless_method(struct java_step *step)
{
	uint64_t method = java_step_get_register(step, get_convention(step)->method_register);

	return method != java_step_read_stack(step, step->fp - METHOD_SLOT) &&
	       java_step_unwind_adapter(step) && name_entered_method(step);
}

/*
 * After `leave` on x86-64, the caller's sp is in rbx, and the return address moves from the stack
 * to r13. If the caller is interpreted, fp already points to its frame, and that is used.
 */
static bool unwind_method_exit(struct java_step *step)
{
	const struct interpreter_convention *convention = get_convention(step);
	uint64_t sender_sp = java_step_get_register(step, convention->method_register);
	uint64_t addresses[] = {java_step_read_stack(step, step->sp),
				java_step_get_register(step, convention->bytecode_register)};

	if (!is_just_above(sender_sp, step->sp))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		if (!hotspot_vm_is_interpreter(step->unwinder->vm, addresses[i]) &&
		    java_step_try_caller(step,
					 (struct java_caller){addresses[i], sender_sp, step->fp})) {
			name_frame_as_interpreter(step);
			return true;
		}
	}
	return false;
}

bool java_step_unwind_interpreter(struct java_step *step)
{
	const struct interpreter_convention *convention = get_convention(step);
	uint64_t fp = step->fp;

	if (step->is_interrupted &&
	    (has_link_register(step) ? unwind_arm64_frameless_method(step) :
				       unwind_method_entry(step) || unwind_method_exit(step)))
		return true;
	if (fp < step->sp || !java_step_has_interpreter_fp(step))
		return false;

	uint64_t pointers[] = {
		step->is_interrupted ? java_step_get_register(step, convention->bytecode_register) :
				       0,
		java_step_read_stack(step, fp - convention->bytecode_slot),
	};
	bool is_partial = step->is_interrupted && step->sp > fp - convention->bytecode_slot;
	uint64_t method = is_partial && step->sp > fp - METHOD_SLOT ?
				  java_step_get_register(step, convention->method_register) :
				  java_step_read_stack(step, fp - METHOD_SLOT);

	name_frame(step, method, pointers, is_partial ? 0 : ARRAY_SIZE(pointers));
	step->caller = java_step_read_frame_record(step, fp + 2 * JAVA_WORD_SIZE);
	step->caller.sp = MAX(step->caller.sp, java_step_read_stack(step, fp - SENDER_SP_SLOT));
	return hotspot_vm_contains_code(step->unwinder->vm, step->caller.pc);
}
