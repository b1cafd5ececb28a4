/* The runtime for CRuby. docs/ruby.md describes what it shows. */
#include "runtime/ruby/ruby.h"

#include "base/reader.h"
#include "runtime/placeholder.h"
#include "runtime/ruby/code.h"
#include "runtime/ruby/jit_unwinder.h"
#include "unwind/cfi/entry.h"

/* The summary mentions what affects more than this share of a process's weight. */
constexpr uint64_t REPORTED_PERCENT = 1;
/* A search fails if the table grows while it is read. */
constexpr unsigned MAX_TABLE_SEARCHES = 3;

struct ruby_process {
	/* false if the state only records that a process with generated code maps no Ruby */
	bool may_run_ruby;
	bool is_attached;
	struct ruby_interpreter interpreter;
	uint64_t bias;
	struct ruby_globals globals;
	unsigned table_search_count;
	bool is_searching_table;
	struct interpreter_cache *cache;
	struct ruby_stack stack;
	struct ruby_jit_unwinder jit_unwinder;
	/* Weights of samples: */
	uint64_t total_weight;
	uint64_t early_weight;	/* in vm_exec(), before BPF first read frames */
	uint64_t unread_weight; /* in vm_exec(), later */
	uint64_t unnamed_weight;
};

struct table_search {
	struct remote_task task;
	struct ruby_process *ruby;
	struct ruby_globals globals;
	struct ruby_range variables;
};

static void *detect_binary(const struct binary_info *info)
{
	return ruby_interpreter_find(info->elf, info->path);
}

static void enable_unwinder(struct ruby_process *ruby)
{
	if (ruby->may_run_ruby)
		return;
	ruby->may_run_ruby = true;
	ruby->stack.placeholders = placeholder_owner_create("Ruby");
	ruby_jit_unwinder_init(&ruby->jit_unwinder, &ruby->stack);
}

static bool maps_interpreter(const struct address_space *space)
{
	for (; space; space = space->inherited)
		vector_for_each(mapping, &space->mappings)
			if (mapping->binary &&
			    ruby_path_may_be_interpreter(binary_get_path(mapping->binary)))
				return true;
	return false;
}

/* A loop in YJIT's code has no native caller until the unwinder for that code finds one. */
static void on_anonymous_code(struct runtime_process *process)
{
	if (process->state || address_space_is_pending(process->process->space))
		return;
	process->state = NEW(struct ruby_process);
	if (maps_interpreter(process->process->space))
		enable_unwinder(process->state);
}

/* Only the first interpreter in a process is read. */
static void attach_process(struct runtime_process *process, void *binary,
			   const struct code_region *region)
{
	const struct ruby_interpreter *interpreter = binary;
	struct ruby_process *ruby = process->state = process->state ?: NEW(struct ruby_process);

	if (!ruby->is_attached) {
		enable_unwinder(ruby);
		ruby->is_attached = true;
		ruby->interpreter = *interpreter;
		ruby->bias = region->bias;
		ruby->globals.version = interpreter->version;
		ruby->cache = interpreter_cache_create(process, &ruby_cache_type, &ruby->globals);
		ruby->stack.loop = (struct interpreter_loop){.start = interpreter->vm_exec.start,
							     .size = interpreter->vm_exec.size};
		ruby->stack.core =
			(struct interpreter_loop){.start = interpreter->vm_exec_core.start,
						  .size = interpreter->vm_exec_core.size};
		process->settings->ruby = interpreter->settings;
	}
	/* The file gets a new serial if it is opened again. */
	if (region->bias == ruby->bias)
		ruby->stack.loop.file_serial = ruby->stack.core.file_serial = region->serial;
}

static struct frame_unwinder *find_unwinder(struct runtime_process *process, void *binary,
					    const struct code_region *region)
{
	struct ruby_process *ruby = process->state;

	if (binary || !ruby->may_run_ruby || (ruby->is_attached && !ruby->interpreter.version))
		return nullptr;
	return &ruby->jit_unwinder.unwinder;
}

static void run_table_search(struct remote_task *task, struct remote_reader *reader)
{
	struct table_search *search = container_of(task, struct table_search, task);
	struct ruby_heap heap;

	ruby_heap_init(&heap, reader, &search->globals);
	search->globals.symbol_table = ruby_heap_find_symbol_table(&heap, search->variables);
}

static void complete_table_search(struct remote_task *task, bool is_cancelled)
{
	scoped(memory) struct table_search *search = container_of(task, struct table_search, task);

	if (is_cancelled)
		return;
	search->ruby->globals.symbol_table = search->globals.symbol_table;
	search->ruby->is_searching_table = false;
}

/* Returns false while the symbol table is being searched for. */
static bool prepare_globals(struct runtime_process *process, const struct ruby_sample *head)
{
	struct ruby_process *ruby = process->state;

	ruby->globals.vm = head->vm;
	if (!ruby->globals.symbol_table && !ruby->is_searching_table &&
	    ruby->table_search_count < MAX_TABLE_SEARCHES) {
		struct table_search *search = NEW(struct table_search);
		struct ruby_range variables = ruby->interpreter.variables;

		*search = (struct table_search){
			{.run = run_table_search, .complete = complete_table_search},
			ruby,
			ruby->globals,
			{variables.start + ruby->bias, variables.size}};
		remote_memory_submit(process->memory, &search->task);
		ruby->table_search_count++;
		ruby->is_searching_table = true;
	}
	return !ruby->is_searching_table;
}

static void locate_c_function(struct code_source *source, struct ruby_code *code)
{
	struct code_region region;
	struct fde fde;

	if (code->c_function && !code->c_function_range.size &&
	    source->find_region(source, code->c_function, &region) == LOOKUP_FOUND &&
	    region.table && cfi_table_find(region.table, code->c_function - region.bias, &fde))
		code->c_function_range =
			(struct interpreter_loop){region.serial, fde.start, fde.size};
}

struct lookup_status {
	bool is_pending;
	bool has_unnamed_frame;
};

/* `names` may be nullptr. */
static void add_frame(struct ruby_process *ruby, const struct runtime_sample *sample,
		      const struct ruby_frame *frame, const struct ruby_names *names,
		      struct lookup_status *status)
{
	struct ruby_code_key key = {frame->iseq & ~(uint64_t)RUBY_FRAME_FLAGS, frame->method,
				    frame->checksum, frame->iseq & RUBY_FRAME_HAS_METHOD_NAME};

	if (names && !interpreter_cache_has_complete_code(ruby->cache, &key))
		interpreter_cache_add(ruby->cache, &key, ruby_code_create_from_names(names));

	struct interpreter_code *base =
		ruby->is_searching_table ?
			nullptr :
			interpreter_cache_find(ruby->cache, &key, &status->is_pending);
	struct ruby_stack_frame result = {
		.logical = {PLACEHOLDER_UNKNOWN_FUNCTION, ruby->stack.placeholders},
		.is_entry = frame->iseq & RUBY_FRAME_IS_ENTRY,
		.is_c_function = !key.iseq};

	if (base) {
		struct ruby_code *code = container_of(base, struct ruby_code, base);

		locate_c_function(sample->code, code);
		result.logical = (struct unwound_frame){
			key.iseq ? frame->position : RUBY_NO_POSITION, &base->owner};
		result.native_range = code->c_function_range;
	}
	status->has_unnamed_frame |= !base;
	vector_push(&ruby->stack.frames, result);
}

static enum stack_status convert_walk_status(enum ruby_walk_status status)
{
	if (status == RUBY_COMPLETE)
		return STACK_COMPLETE;
	return status == RUBY_TOO_DEEP ? STACK_FRAME_LIMIT : STACK_RUNTIME_UNREADABLE;
}

/* Sets the current sample of the process's ruby_stack. */
static struct lookup_status parse_section(struct runtime_process *process,
					  const struct runtime_sample *sample)
{
	struct ruby_process *ruby = process->state;
	const struct ruby_sample *head = sample->section.bytes;
	struct lookup_status status = {};

	ruby->stack.frames.count = 0;
	if (!head || sample->section.size <= sizeof(*head))
		return status;

	struct reader data = reader_make(head->frames, sample->section.size - sizeof(*head));

	ruby->stack.status = convert_walk_status(head->status);
	ruby->stack.tag = head->tag;
	ruby->stack.is_collecting_garbage = head->is_collecting_garbage;
	status.is_pending = !prepare_globals(process, head);
	interpreter_cache_trim(ruby->cache);
	for (const struct ruby_frame *frame; (frame = reader_read_bytes(&data, sizeof(*frame)));) {
		bool has_names = frame->iseq & RUBY_FRAME_HAS_NAMES;

		add_frame(ruby, sample, frame,
			  has_names ? reader_read_bytes(&data, sizeof(struct ruby_names)) : nullptr,
			  &status);
	}
	return status;
}

static enum expand_result expand_stack(struct runtime_process *process,
				       const struct runtime_sample *sample,
				       struct stack_expansion *expansion)
{
	struct ruby_process *ruby = process->state;
	const struct physical_stack *physical = &expansion->physical;

	if (!ruby->interpreter.version)
		return EXPAND_DONE;

	struct lookup_status status = parse_section(process, sample);
	struct ruby_tls_slot *tls_slot = &process->settings->ruby.tls_slot;
	uint64_t weight = sample->head->weight;

	if (status.is_pending && !sample->must_finish)
		return EXPAND_PENDING;
	ruby->total_weight += weight;
	if (ruby_stack_merge(&ruby->stack, expansion)) {
		ruby->unnamed_weight += status.has_unnamed_frame ? weight : 0;
		/* The context belongs to this thread, so the slot is the right one. */
		if (!tls_slot->dtv_offset && physical->status == STACK_COMPLETE)
			*tls_slot = ((const struct ruby_sample *)sample->section.bytes)->tls_slot;
	} else if (interpreter_find_loop_frame(&ruby->stack.loop, physical, 0) < physical->count) {
		*(ruby->globals.vm ? &ruby->unread_weight : &ruby->early_weight) += weight;
	}
	return EXPAND_DONE;
}

static void report_diagnostics(const struct ruby_process *ruby, struct runtime_host *host)
{
	uint64_t threshold = ruby->total_weight / 100 * REPORTED_PERCENT;

	if (!ruby->interpreter.version) {
		scoped(memory) char *line =
			alloc_printf("a Ruby process kept its native frames: %s",
				     ruby->interpreter.unsupported_reason);

		host->add_diagnostic(host, line);
		return;
	}
	if (ruby->early_weight > threshold)
		host->add_diagnostic(
			host,
			"some Ruby samples kept their native frames: they were taken before the interpreter was recognised");
	if (ruby->unread_weight > threshold)
		host->add_diagnostic(
			host,
			"some Ruby samples kept their native frames: the thread's interpreter state could not be read");
	if (ruby->unnamed_weight > threshold)
		host->add_diagnostic(
			host,
			"some Ruby frames have no name: their code was freed, or their process exited, before it was read");
	if (!ruby->interpreter.settings.vm_objspace)
		host->add_diagnostic(
			host,
			"Ruby's garbage collection is not marked: rb_during_gc has unexpected code, as in a build with a modular collector");
}

static void detach_process(struct runtime_process *process)
{
	struct ruby_process *ruby = process->state;

	if (ruby->is_attached)
		report_diagnostics(ruby, process->host);
	interpreter_cache_destroy(ruby->cache);
	if (ruby->stack.placeholders)
		process->host->retire(process->host, ruby->stack.placeholders);
	ruby_stack_deinit(&ruby->stack);
	free(ruby);
}

const struct runtime ruby_runtime = {
	.name = "Ruby",
	.section_type = SECTION_RUBY,
	.detect_binary = detect_binary,
	.destroy_binary = free,
	.attach_process = attach_process,
	.on_anonymous_code = on_anonymous_code,
	.find_unwinder = find_unwinder,
	.expand_stack = expand_stack,
	.detach_process = detach_process,
};
REGISTER(runtime, ruby_runtime);
