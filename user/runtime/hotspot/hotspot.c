/*
 * HotSpot as a runtime: unwinds and names Java frames from the JVM's own structures, with no flag,
 * agent or pause. docs/java.md describes it.
 */
#include "base/clock.h"
#include "base/log.h"
#include "profile/calls.h"
#include "runtime/hotspot/java_step.h"
#include "runtime/hotspot/thread_names.h"

constexpr char JVM_FILE_NAME[] = "libjvm.so";
constexpr char UNKNOWN_CODE_NAME[] = "[unknown Java code]";

struct hotspot_process {
	struct frame_unwinder frame_unwinder;
	struct runtime_process *process;
	bool has_searched_mappings;
	bool has_library;
	struct hotspot_symbols symbols;
	uint64_t bias;

	enum vm_status status;
	bool is_reading_vm;
	uint64_t vm_read_ns;	/* when the last conclusive attempt started */
	uint64_t vm_attempt_ns; /* when the last attempt started */
	bool has_run_generated_code;
	struct hotspot_vm vm;
	struct java_unwinder unwinder;	   /* has no cache until VM_READY */
	struct thread_names *thread_names; /* nullptr until then */
};

struct vm_task {
	struct remote_task task;
	struct hotspot_process *jvm; /* not for the worker */
	struct hotspot_symbols symbols;
	uint64_t bias;
	const struct arch *arch;
	bool has_run_generated_code;
	uint64_t start_ns;
	enum vm_status status;
	const char *missing_name;
	struct hotspot_vm vm;
};

/* The name may end in " (deleted)". */
static bool is_jvm_path(const char *path)
{
	return strncmp(basename(path), JVM_FILE_NAME, strlen(JVM_FILE_NAME)) == 0;
}

static void *detect_binary(const struct binary_info *info)
{
	struct hotspot_symbols symbols = {};

	if (!is_jvm_path(info->path))
		return nullptr;
	hotspot_symbols_find(info->elf, &symbols);
	/* Another JVM, such as OpenJ9, is treated like any JIT. */
	return symbols.addresses[0] ? alloc_copy(&symbols, sizeof(symbols)) : nullptr;
}

static struct frame describe_unknown_code(struct code_owner *owner, uint64_t address,
					  struct naming *naming)
{
	struct frame frame = java_frame_describe_stub(UNKNOWN_CODE_NAME, naming);

	frame.unnamed = true;
	return frame;
}

static void destroy_unknown_code(struct code_owner *owner, struct naming *naming)
{
	free(owner);
}

static void run_vm_task(struct remote_task *base, struct remote_reader *reader)
{
	struct vm_task *task = container_of(base, struct vm_task, task);

	task->start_ns = clock_get_time_ns();
	task->status =
		hotspot_vm_read(reader, &task->symbols, task->bias, &task->vm, &task->missing_name);
}

static void complete_vm_task(struct remote_task *base, bool is_cancelled)
{
	scoped(memory) struct vm_task *task = container_of(base, struct vm_task, task);

	if (is_cancelled)
		return;

	struct hotspot_process *jvm = task->jvm;
	struct runtime_process *process = jvm->process;

	jvm->is_reading_vm = false;
	jvm->vm_attempt_ns = task->start_ns;
	/* The library's constructors fill the tables, and may not have run yet. */
	if (task->status == VM_UNSUPPORTED && !task->has_run_generated_code)
		return;
	jvm->vm_read_ns = task->start_ns;
	jvm->status = task->status;
	jvm->vm = task->vm;
	if (jvm->status == VM_UNSUPPORTED) {
		scoped(memory) char *line = alloc_printf(
			"Java frames were not read: expected a 64-bit HotSpot JVM that exports %s, "
			"as JDK 17, 21 and 25 do%s",
			task->missing_name,
			jvm->vm.preserves_frame_pointer ?
				"" :
				"; for complete stacks, run java with -XX:+PreserveFramePointer");

		process->host->add_diagnostic(process->host, line);
	}
	if (jvm->status != VM_READY)
		return;
	jvm->vm.arch = task->arch;
	process->settings->hotspot = hotspot_vm_get_settings(&jvm->vm);
	log_debug("process %u runs HotSpot %u", process->process->pid, jvm->vm.version);
	jvm->unwinder.cache = hotspot_cache_create(process, &jvm->vm);
	jvm->thread_names = thread_names_create(process, &jvm->vm);
}

static void request_vm(struct hotspot_process *jvm, const struct unwind_input *input)
{
	if (jvm->is_reading_vm)
		return;

	struct vm_task *task = NEW(struct vm_task);

	*task = (struct vm_task){.task = {.run = run_vm_task, .complete = complete_vm_task},
				 .jvm = jvm,
				 .symbols = jvm->symbols,
				 .bias = jvm->bias,
				 .has_run_generated_code = jvm->has_run_generated_code,
				 .arch = input->arch == UNWIND_ARM64 ? &arch_arm64 : &arch_x86_64};
	jvm->is_reading_vm = true;
	remote_memory_submit(jvm->process->memory, &task->task);
}

static void attach_process(struct runtime_process *process, void *binary,
			   const struct code_region *region);

/*
 * A walk that starts in Java code has not reached the library yet. Returns false while pending.
 * If `walk` is nullptr, the search completes only in a process without the library.
 */
static bool search_mappings(struct hotspot_process *jvm, struct walk *walk)
{
	const struct address_space *space = jvm->process->process->space;
	struct code_region region;

	if (space && address_space_is_pending(space))
		return false;
	for (; space; space = space->inherited)
		vector_for_each(mapping, &space->mappings) {
			if (!mapping->binary || !is_jvm_path(binary_get_path(mapping->binary)))
				continue;
			if (!walk)
				return false;

			enum lookup lookup =
				walk->source->find_region(walk->source, mapping->start, &region);

			if (lookup == LOOKUP_PENDING)
				return false;
			if (lookup == LOOKUP_FOUND && region.unreadable)
				attach_process(jvm->process, &(struct hotspot_symbols){}, &region);
		}
	jvm->has_searched_mappings = true;
	return true;
}

static enum step_result unwind_frame(struct frame_unwinder *unwinder, struct frame_step *step)
{
	struct hotspot_process *jvm =
		container_of(unwinder, struct hotspot_process, frame_unwinder);

	if (jvm->status == VM_READY)
		return hotspot_vm_contains_code(&jvm->vm, step->site->pc) ?
			       java_unwinder_step(&jvm->unwinder, step) :
			       STEP_DECLINED;
	step->status = STACK_READ_TIMEOUT;
	if (!jvm->has_library && !jvm->has_searched_mappings && !search_mappings(jvm, step->walk))
		return STEP_PENDING;
	if (!jvm->has_library)
		return STEP_DECLINED;
	/* A perf map may name the frame. By default, the frame pointer would skip methods. */
	if (jvm->status == VM_UNSUPPORTED)
		return jvm->vm.preserves_frame_pointer ?
			       STEP_DECLINED :
			       frame_step_end_walk(step, STACK_JIT_FRAME_SIZE_UNKNOWN);
	jvm->has_run_generated_code = true;
	step->frames[step->frame_count - 1] = (struct unwound_frame){0, jvm->unwinder.unknown_code};
	/* If the JVM was still starting, a later sample repeats the request. */
	if (step->walk->input->time_ns > jvm->vm_read_ns)
		request_vm(jvm, step->walk->input);
	else if (jvm->status == VM_UNREADABLE)
		return frame_step_end_walk(step, STACK_JIT_CODE_FREED);
	return STEP_PENDING;
}

static void create_state(struct runtime_process *process)
{
	if (process->state)
		return;

	struct hotspot_process *jvm = process->state = NEW(struct hotspot_process);

	jvm->frame_unwinder.unwind_frame = unwind_frame;
	jvm->process = process;
}

/* Another runtime's unwinder must get even the first frame, unless this may be a JVM. */
static void on_anonymous_code(struct runtime_process *process)
{
	if (process->state)
		return;
	create_state(process);
	search_mappings(process->state, nullptr);
}

static void attach_process(struct runtime_process *process, void *binary,
			   const struct code_region *region)
{
	create_state(process);

	struct hotspot_process *jvm = process->state;

	if (jvm->has_library)
		return;
	jvm->has_library = true;
	jvm->symbols = *(const struct hotspot_symbols *)binary;
	jvm->bias = region->bias;
	jvm->unwinder.vm = &jvm->vm;
	jvm->unwinder.memory = process->memory;
	jvm->unwinder.unknown_code = NEW(struct code_owner);
	*jvm->unwinder.unknown_code = (struct code_owner){
		describe_unknown_code, destroy_unknown_code, code_owner_allocate_serial()};
	process->settings->copies_leaf_code = true;
}

static struct frame_unwinder *find_unwinder(struct runtime_process *process, void *binary,
					    const struct code_region *region)
{
	struct hotspot_process *jvm = process->state;

	return !binary && (jvm->has_library || !jvm->has_searched_mappings) ? &jvm->frame_unwinder :
									      nullptr;
}

/* Returns false while the name is pending. */
static bool request_thread_name(struct hotspot_process *jvm, const struct runtime_sample *sample,
				const struct physical_stack *stack)
{
	return jvm->status != VM_READY || !stack->count ||
	       !sample_may_have_longer_name(sample->head) ||
	       thread_names_request(jvm->thread_names, sample->head, stack->stack_pointers[0]);
}

/* The unwinder has named the frames already, unless it had to request methods. */
static enum expand_result expand_stack(struct runtime_process *process,
				       const struct runtime_sample *sample,
				       struct stack_expansion *expansion)
{
	struct hotspot_process *jvm = process->state;
	bool is_pending = jvm->status == VM_READY &&
			  hotspot_cache_is_pending(jvm->unwinder.cache, sample->input->time_ns);

	/* Even for a native stack: BPF should have the settings before any Java code runs. */
	if (jvm->has_library && jvm->status == VM_STARTING &&
	    sample->input->time_ns > jvm->vm_attempt_ns) {
		request_vm(jvm, sample->input);
		is_pending = true;
	}
	is_pending |= !request_thread_name(jvm, sample, &expansion->physical);
	return is_pending && !sample->must_finish ? EXPAND_PENDING : EXPAND_DONE;
}

static const char *find_thread_name(struct runtime_process *process,
				    const struct sample_header *head)
{
	const struct hotspot_process *jvm = process->state;

	return jvm->thread_names ? thread_names_find(jvm->thread_names, head) : nullptr;
}

static void detach_process(struct runtime_process *process)
{
	scoped(memory) struct hotspot_process *jvm = process->state;

	if (!jvm->has_library)
		return;
	thread_names_destroy(jvm->thread_names);
	hotspot_cache_destroy(jvm->unwinder.cache);
	process->host->retire(process->host, jvm->unwinder.unknown_code);
}

static const struct runtime hotspot_runtime = {
	.name = "HotSpot",
	.detect_binary = detect_binary,
	.destroy_binary = free,
	.attach_process = attach_process,
	.on_anonymous_code = on_anonymous_code,
	.find_unwinder = find_unwinder,
	.expand_stack = expand_stack,
	.find_thread_name = find_thread_name,
	.detach_process = detach_process,
};
REGISTER(runtime, hotspot_runtime);
