/*
 * Compiled code keeps no frame pointer, but each blob states its frame size, and every frame ends
 * with the saved fp and the return address. That size is exact at a call that has debug
 * information. Elsewhere the frame may be partial or have extra pushes, so the caller is checked.
 */
#include "runtime/hotspot/java_step.h"

#include "runtime/hotspot/control_flow.h"

constexpr uint64_t FRAME_RECORD_SIZE = 2 * JAVA_WORD_SIZE;
constexpr unsigned MAX_EPILOGUE_INSTRUCTIONS = 5;
constexpr unsigned MAX_SIMULATED_INSTRUCTIONS = 48;
/* The registers that a GC barrier's slow path saves fit in this. */
constexpr uint64_t MAX_PUSHED_SIZE = 2560;
constexpr uint64_t MAX_STUB_FRAME_SIZE = 8192;
/* The distance from sp to fp in an interpreted frame or the call stub, when either calls. */
constexpr uint64_t MAX_OPERANDS_SIZE = 2560;
constexpr uint64_t CALL_STUB_RADIUS = 128;

uint64_t java_step_read_stack(const struct java_step *step, uint64_t address)
{
	uint64_t word;

	return stack_read_word(&step->step->walk->memory, address, &word) ? word : 0;
}

uint64_t java_step_get_register(const struct java_step *step, unsigned number)
{
	uint64_t value;

	return registers_get(step->step->registers, number, &value) ? value : 0;
}

struct java_caller java_step_read_frame_record(const struct java_step *step, uint64_t end)
{
	return (struct java_caller){java_step_read_stack(step, end - JAVA_WORD_SIZE), end,
				    java_step_read_stack(step, end - FRAME_RECORD_SIZE)};
}

struct code_blob *java_step_find_blob(struct java_step *step, uint64_t address)
{
	struct code_blob *blob;

	if (!hotspot_vm_contains_code(step->unwinder->vm, address))
		return nullptr;

	enum cache_result result =
		hotspot_cache_find_blob(step->unwinder->cache, &step->sample, address, &blob);

	step->is_pending |= result == CACHE_PENDING;
	return result == CACHE_FOUND ? blob : nullptr;
}

static bool is_deopt_handler(const struct code_blob *blob, uint64_t address)
{
	return address == blob->deopt_handlers[0] || address == blob->deopt_handlers[1];
}

static bool is_call_site(const struct code_blob *blob, const struct blob_position *position,
			 uint64_t address)
{
	return position && blob->code_start + position->offset == address;
}

bool java_step_is_return_address(struct java_step *step, uint64_t address)
{
	const struct hotspot_vm *vm = step->unwinder->vm;

	if (address == vm->call_stub_return || hotspot_vm_is_interpreter(vm, address))
		return true;

	const struct code_blob *blob = java_step_find_blob(step, address);

	if (!blob || address <= blob->code_start)
		return false;
	if (blob->kind == BLOB_COMPILED)
		return is_deopt_handler(blob, address) ||
		       is_call_site(blob, code_blob_find_position(blob, address), address);
	return blob->kind == BLOB_NATIVE_WRAPPER || blob->kind == BLOB_CONTINUATION ||
	       blob->kind == BLOB_UPCALL;
}

static bool is_plausible_caller(struct java_step *step, struct java_caller caller)
{
	const struct hotspot_vm *vm = step->unwinder->vm;

	if (caller.pc == vm->call_stub_return || hotspot_vm_is_interpreter(vm, caller.pc))
		return caller.fp > caller.sp && caller.fp - caller.sp < MAX_OPERANDS_SIZE;

	const struct code_blob *blob = java_step_find_blob(step, caller.pc);

	if (!blob || !code_blob_is_nmethod(blob))
		return blob && java_step_is_return_address(step, caller.pc);
	return caller.pc > blob->code_start && blob->frame_size &&
	       java_step_is_return_address(
		       step, java_step_read_frame_record(step, caller.sp + blob->frame_size).pc);
}

bool java_step_try_caller(struct java_step *step, struct java_caller caller)
{
	if (!is_plausible_caller(step, caller))
		return false;
	step->caller = caller;
	return true;
}

static bool simulate_leaf(struct java_step *step, const struct code_blob *blob)
{
	struct walk *walk = step->step->walk;
	bool is_nmethod = code_blob_is_nmethod(blob);
	bool is_in_prologue = step->pc < blob->prologue_end && blob->frame_size;
	uint8_t code[LEAF_CODE_SIZE];
	struct leaf_simulation simulation = {
		.walk = walk,
		.registers = step->step->registers,
		.code = step->step->frame_count == 1 ? walk->input->leaf_code : nullptr,
		.max_instructions = is_nmethod && !is_in_prologue ? MAX_EPILOGUE_INSTRUCTIONS :
								    MAX_SIMULATED_INSTRUCTIONS,
		.prologue_remainder =
			is_in_prologue && is_nmethod ? blob->prologue_end - step->pc : 0,
		.frame_size = blob->frame_size,
		.ends_at_frame_pointer = !is_nmethod,
	};

	/* BPF copies no code in a process's first samples, nor for a signal handler's caller. */
	if (!simulation.code) {
		enum read_status status =
			remote_memory_read(step->unwinder->memory, step->pc - LEAF_CODE_BEFORE,
					   sizeof(code), step->sample.time_ns, code);

		step->is_pending |= status == READ_PENDING;
		if (status != READ_OK)
			return false;
		simulation.code = code;
	}
	return leaf_simulation_run(&simulation, &step->caller);
}

/* Tries each frame that is up to MAX_PUSHED_SIZE bytes larger than the blob's. */
static bool search_enlarged_frame(struct java_step *step, const struct code_blob *blob)
{
	for (uint64_t size = 0; size <= MAX_PUSHED_SIZE && !step->is_pending;
	     size += JAVA_WORD_SIZE) {
		struct java_caller caller =
			java_step_read_frame_record(step, step->sp + blob->frame_size + size);

		if (java_step_is_return_address(step, caller.pc) &&
		    java_step_try_caller(step, caller))
			return true;
	}
	return false;
}

static struct recent_site *find_site(struct java_step *step, const struct code_blob *blob,
				     uint64_t pc)
{
	struct recent_site *site =
		&step->unwinder->recent_sites[pc * 0x9e3779b97f4a7c15 >> (64 - RECENT_SITE_BITS)];
	uint32_t offset = pc - blob->code_start;

	if (site->blob_serial == blob->owner.serial && site->offset == offset)
		return site;
	*site = (struct recent_site){blob->owner.serial, offset};
	if (pc >= MAX(blob->code_start, blob->prologue_end))
		site->scope = control_flow_find_scope(blob, step->unwinder->vm->arch, pc);
	return site;
}

static bool unwind_nmethod(struct java_step *step, struct code_blob *blob)
{
	uint64_t pc = step->pc;

	if (!step->is_interrupted && is_deopt_handler(blob, pc))
		pc = java_step_read_stack(step, step->sp + blob->original_pc_offset);

	const struct blob_position *position =
		step->is_interrupted ? nullptr : code_blob_find_position(blob, pc);
	bool is_exact = is_call_site(blob, position, pc);

	/* The sample was not in this blob, or the previous step was wrong. */
	if (step->has_java_callee && !is_exact && blob->kind == BLOB_COMPILED && pc == step->pc)
		return false;

	struct recent_site *site = is_exact ? nullptr : find_site(step, blob, pc);

	*step->frame =
		(struct unwound_frame){is_exact ? position->scope : site->scope, &blob->owner};
	if (!blob->frame_size)
		return java_step_unwind_adapter(step);
	if (is_exact) {
		step->caller = java_step_read_frame_record(step, step->sp + blob->frame_size);
		return hotspot_vm_contains_code(step->unwinder->vm, step->caller.pc);
	}
	if (step->is_interrupted && !site->is_outside_epilogue && simulate_leaf(step, blob)) {
		if (step->caller.sp < step->sp + blob->frame_size)
			step->frame->address = 0;
		return java_step_is_return_address(step, step->caller.pc);
	}
	if (step->is_interrupted && pc < blob->prologue_end)
		return java_step_unwind_adapter(step);
	site->is_outside_epilogue |= step->is_interrupted && step->step->frame_count == 1 &&
				     step->step->walk->input->leaf_code;

	struct java_caller caller = java_step_read_frame_record(step, step->sp + blob->frame_size);

	if (java_step_is_return_address(step, caller.pc) && java_step_try_caller(step, caller))
		return true;
	/* The slow path of the safepoint poll at a return runs after the epilogue. */
	return (step->is_interrupted && java_step_unwind_adapter(step)) ||
	       search_enlarged_frame(step, blob);
}

static bool follow_frame_pointer(struct java_step *step)
{
	step->caller = java_step_read_frame_record(step, step->fp + FRAME_RECORD_SIZE);
	/* The stub of the nmethod entry barrier pushes -1 before its frame pointer. */
	if (step->caller.pc == UINT64_MAX) {
		step->caller.pc = java_step_read_stack(step, step->caller.sp);
		step->caller.sp += JAVA_WORD_SIZE;
	}
	return step->fp - step->sp < MAX_STUB_FRAME_SIZE && step->caller.pc;
}

/* Whether a compiled caller that keeps a frame pointer called this stub, which has no frame. */
static bool is_fp_of_caller(struct java_step *step)
{
	if (!step->is_interrupted || !java_step_unwind_adapter(step))
		return false;

	const struct code_blob *caller = java_step_find_blob(step, step->caller.pc);

	return caller && step->caller.sp + caller->frame_size == step->fp + FRAME_RECORD_SIZE;
}

/* Most stubs without a frame size keep a frame pointer. The others push a few registers at most. */
static bool search_stub_caller(struct java_step *step)
{
	if (is_fp_of_caller(step))
		return true;
	if (follow_frame_pointer(step) &&
	    (!java_step_has_interpreter_fp(step) ||
	     step->caller.sp > step->fp + FRAME_RECORD_SIZE) &&
	    java_step_try_caller(step, step->caller))
		return true;
	if (step->is_interrupted && java_step_unwind_adapter(step))
		return true;
	for (uint64_t end = step->sp + JAVA_WORD_SIZE;
	     end <= step->sp + MAX_PUSHED_SIZE && !step->is_pending; end += JAVA_WORD_SIZE) {
		struct java_caller caller = java_step_read_frame_record(step, end);

		if (end == step->fp + FRAME_RECORD_SIZE)
			break;
		/* On x86-64, a call saves only the return address. */
		if (!arch_has_link_register(step->step->walk->arch))
			caller.fp = step->fp;
		if (java_step_try_caller(step, caller))
			return true;
	}
	return follow_frame_pointer(step);
}

/* C1's stub saves a few registers, and no frame pointer. Its caller has pushed two arguments. */
static bool unwind_subtype_check(struct java_step *step)
{
	constexpr uint64_t ARGUMENTS_SIZE = 2 * JAVA_WORD_SIZE;
	constexpr uint64_t MAX_SAVED_SIZE = 16 * JAVA_WORD_SIZE;
	const struct arch *arch = step->step->walk->arch;

	for (uint64_t sp = step->sp; sp <= step->sp + MAX_SAVED_SIZE; sp += JAVA_WORD_SIZE) {
		uint64_t pc = arch_has_link_register(arch) ?
				      java_step_get_register(step, arch->return_register) :
				      java_step_read_stack(step, sp);

		if (java_step_try_caller(
			    step, (struct java_caller){
					  pc, sp + arch_get_call_push_size(arch) + ARGUMENTS_SIZE,
					  step->fp}))
			return true;
	}
	return false;
}

/*
 * To patch its caller, an x86-64 adapter aligns sp and saves all registers. Above the
 * floating-point state, r13 holds its original sp and rax its return address.
 */
static bool unwind_patching_adapter(struct java_step *step)
{
	constexpr uint64_t FLOATING_POINT_STATE_SIZE = 2688;
	constexpr uint64_t MAX_SAVED_SIZE = 40 * JAVA_WORD_SIZE;
	constexpr uint64_t R13_TO_RAX = 13 * JAVA_WORD_SIZE;
	uint64_t start = step->sp + FLOATING_POINT_STATE_SIZE;

	for (uint64_t slot = start; slot < start + MAX_SAVED_SIZE; slot += JAVA_WORD_SIZE) {
		uint64_t sp = java_step_read_stack(step, slot);

		if (sp - slot >= MAX_SAVED_SIZE)
			continue;
		step->caller = (struct java_caller){java_step_read_stack(step, sp),
						    sp + JAVA_WORD_SIZE, step->fp};
		if (step->caller.pc == java_step_read_stack(step, slot + R13_TO_RAX))
			return java_step_is_return_address(step, step->caller.pc);
	}
	return false;
}

static bool unwind_stub(struct java_step *step, struct code_blob *blob)
{
	uint64_t call_stub = step->unwinder->vm->call_stub_return;

	*step->frame = (struct unwound_frame){0, &blob->owner};
	if (blob->kind == BLOB_FRAMELESS && step->is_interrupted)
		return java_step_unwind_adapter(step);
	if (blob->kind == BLOB_FRAMELESS && !arch_has_link_register(step->step->walk->arch))
		return unwind_patching_adapter(step);
	if (blob->kind == BLOB_SUBTYPE_CHECK && step->is_interrupted)
		return unwind_subtype_check(step);
	if (step->is_interrupted && simulate_leaf(step, blob))
		return true;
	if (step->pc - (call_stub - CALL_STUB_RADIUS) < 2 * CALL_STUB_RADIUS ||
	    blob->kind == BLOB_UPCALL) {
		step->caller = java_step_read_frame_record(step, step->fp + FRAME_RECORD_SIZE);
		return step->caller.pc;
	}
	if (blob->frame_size &&
	    java_step_try_caller(step,
				 java_step_read_frame_record(step, step->sp + blob->frame_size)))
		return true;
	return !step->has_java_callee && search_stub_caller(step);
}

/* Requests the blob of every code address on the stack, so that one batch serves all its frames. */
static void request_stack_blobs(struct java_step *step)
{
	struct stack_span span = stack_find_span(&step->step->walk->memory, step->sp);

	for (uint64_t offset = step->sp - span.address;
	     offset < span.size && span.size - offset >= JAVA_WORD_SIZE; offset += JAVA_WORD_SIZE) {
		uint64_t word;

		memcpy(&word, span.bytes + offset, sizeof(word));
		java_step_find_blob(step, word);
	}
}

/* Returns STACK_COMPLETE if it has set step->caller. */
static enum stack_status unwind_frame(struct java_step *step)
{
	struct java_unwinder *unwinder = step->unwinder;
	struct stack_memory *memory = &step->step->walk->memory;
	bool is_interpreted = hotspot_vm_is_interpreter(unwinder->vm, step->pc);
	struct code_blob *blob = is_interpreted ? nullptr : java_step_find_blob(step, step->pc);
	bool is_java = is_interpreted || (blob && code_blob_is_nmethod(blob));

	*step->frame = (struct unwound_frame){0, unwinder->unknown_code};
	if (!is_interpreted && !blob)
		return STACK_JIT_CODE_FREED;
	/* The return barrier replaces the return address while older frames are in the heap. */
	if (blob && blob->kind == BLOB_CONTINUATION && step->has_java_callee) {
		step->frame->owner = &blob->owner;
		return STACK_VIRTUAL_THREAD;
	}
	memory->fault = STACK_COMPLETE;

	bool has_caller = is_interpreted ? java_step_unwind_interpreter(step) :
			  is_java	 ? unwind_nmethod(step, blob) :
					   unwind_stub(step, blob);

	/* A method's call stubs run after the call, so its own frame is already the caller's. */
	if (blob && step->is_interrupted && blob->stubs_start > blob->code_start &&
	    step->pc >= blob->stubs_start)
		*step->frame = (struct unwound_frame){0, unwinder->unknown_code};
	unwinder->last_java_owner = is_java ? step->frame->owner : nullptr;
	if (has_caller && step->caller.sp >= step->sp + !step->is_interrupted)
		return STACK_COMPLETE;
	if (!step->is_interrupted && !step->caller.pc &&
	    (memory->fault == STACK_TOO_DEEP || memory->fault == STACK_ABSENT_PAGE))
		return memory->fault;
	return STACK_JAVA_FRAME_UNKNOWN;
}

enum step_result java_unwinder_step(struct java_unwinder *unwinder, struct frame_step *step)
{
	const struct arch *arch = step->walk->arch;
	struct unwound_frame *frame = &step->frames[step->frame_count - 1];
	struct java_step java = {
		.unwinder = unwinder,
		.step = step,
		.frame = frame,
		.sample = java_sample_make(step->walk->input->time_ns,
					   step->walk->input->sections[SECTION_HOTSPOT]),
		.pc = step->site->pc,
		.sp = step->registers->values[arch->sp],
		.fp = step->registers->values[arch->fp],
		.is_interrupted = step->site->kind != SITE_RETURN,
		.has_java_callee = step->frame_count > 1 && step->site->kind == SITE_RETURN &&
				   frame[-1].owner == unwinder->last_java_owner,
	};

	if (java.sample.capture && unwinder->capture_cursor < java.sample.capture->blob_count)
		java.sample.cursor = unwinder->capture_cursor;

	enum stack_status status = unwind_frame(&java);

	unwinder->capture_cursor = java.sample.cursor;
	if (java.is_pending) {
		request_stack_blobs(&java);
		step->status = STACK_READ_TIMEOUT;
		return STEP_PENDING;
	}
	if (status != STACK_COMPLETE)
		return frame_step_end_walk(step, status);
	/* Generated code preserves no other register. */
	step->registers->known = 0;
	registers_set(step->registers, arch->fp, java.caller.fp);
	return frame_step_set_caller(step, java.caller.sp, java.caller.pc, SITE_RETURN);
}
