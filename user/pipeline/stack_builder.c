#include "pipeline/stack_builder.h"

#include "pipeline/raw_sample.h"
#include "pipeline/truncation_cause.h"

enum { MIN_UNKNOWN_STACK_SIZE = 32 << 10 };

/* The first runtime that has an unwinder for `region` gets it. */
static void select_unwinder(const struct runtime *runtime, struct runtime_process *process,
			    void *binary, struct code_region *region)
{
	if (runtime->find_unwinder && !region->unwinder)
		region->unwinder = runtime->find_unwinder(process, binary, region);
}

static void attach_file_runtimes(struct process_state *state, const struct native_code *code,
				 struct code_region *region)
{
	registry_for_each(runtime, runtime) {
		struct runtime_process *process = &state->runtimes[runtime - runtime_list];
		void *binary = code->runtime_binaries[runtime - runtime_list];

		if (!binary)
			continue;
		if ((*runtime)->attach_process && !process->host->process_access->is_stored)
			(*runtime)->attach_process(process, binary, region);
		select_unwinder(*runtime, process, binary, region);
	}
}

static void attach_anonymous_code_runtimes(struct process_state *state, struct code_region *region)
{
	registry_for_each(runtime, runtime) {
		struct runtime_process *process = &state->runtimes[runtime - runtime_list];

		if ((*runtime)->on_anonymous_code && !process->host->process_access->is_stored)
			(*runtime)->on_anonymous_code(process);
		if (process->state)
			select_unwinder(*runtime, process, nullptr, region);
	}
}

static enum lookup find_region(struct code_source *source, uint64_t address,
			       struct code_region *out)
{
	struct stack_builder *builder = container_of(source, struct stack_builder, source);
	struct mapping mapping;

	if (!address_space_find(builder->space, address, &mapping))
		return address_space_is_pending(builder->space) ? LOOKUP_PENDING : LOOKUP_ABSENT;

	struct binary *binary = mapping.binary ? binary_resolve(mapping.binary) : nullptr;

	*out = (struct code_region){.start = mapping.start, .end = mapping.end};
	if (!binary || binary->state == BINARY_NOT_ELF) {
		out->owner = builder->anonymous_code;
		out->serial = builder->anonymous_code->serial;
		attach_anonymous_code_runtimes(builder->process, out);
		return LOOKUP_FOUND;
	}
	if (binary->state == BINARY_OPENING)
		return LOOKUP_PENDING;
	if (builder->time_ns < mapping.binary->file.valid_from_ns)
		return LOOKUP_ABSENT;

	struct native_code *code = native_code_get_or_create(builder->natives, binary);

	if (code->is_loading)
		return LOOKUP_PENDING;
	out->bias = native_code_get_bias(code, &mapping);
	out->table = code->cfi;
	out->unreadable = !code->cfi;
	out->serial = code->owner.serial;
	out->owner = &code->owner;
	if (code->has_runtime)
		attach_file_runtimes(builder->process, code, out);
	return LOOKUP_FOUND;
}

static enum lookup read_code(struct code_source *source, const struct code_region *region,
			     uint64_t address, size_t size, uint8_t *out)
{
	struct stack_builder *builder = container_of(source, struct stack_builder, source);

	if (!region->table)
		return LOOKUP_ABSENT;

	struct native_code *code = container_of(region->owner, struct native_code, owner);

	return code_pages_read(&code->pages, code->binary, builder->natives->io_worker_pool,
			       address, size, out);
}

void stack_builder_init(struct stack_builder *builder, struct native_context *natives,
			struct code_owner *anonymous_code, enum unwind_arch arch,
			uint32_t max_stack_size)
{
	*builder = (struct stack_builder){.natives = natives,
					  .anonymous_code = anonymous_code,
					  .arch = arch,
					  .max_stack_size = max_stack_size,
					  .unwinder = unwinder_create(),
					  .source = {find_region, read_code}};
}

void stack_builder_deinit(struct stack_builder *builder)
{
	unwinder_destroy(builder->unwinder);
	linked_stack_table_deinit(&builder->linked_stacks);
	stack_expansion_deinit(&builder->expansion);
	vector_deinit(&builder->frames);
}

static void locate_windows(const struct sample_record *record, struct stack_window *out)
{
	const uint8_t *cursor = raw_sample_get_windows(record);

	for (size_t i = 0; i < record->window_count; i++) {
		const struct window_record *window = &record->windows[i];

		out[i] = (struct stack_window){
			.address = window->address,
			.size = window->size,
			.absent = window->flags & WINDOW_HAS_HOLES ? (const uint64_t *)cursor :
								     nullptr,
			.bytes = cursor + WINDOW_BITMAP_SIZE(window->size),
			.capped = window->flags & WINDOW_CAPPED,
		};
		cursor = out[i].bytes + window->size;
	}
}

/* Only unwinding finds the top of a fiber's stack. BPF copies twice the largest depth so far. */
static void update_unknown_stack_size(struct process_state *process,
				      const struct sample_record *record,
				      const struct unwind_result *result)
{
	const struct window_record *window = &record->windows[record->window_count - 1];
	size_t count = result->count;

	while (window->flags & WINDOW_LINKED && window > record->windows)
		window--;
	if (!(window->flags & WINDOW_TOP_UNKNOWN))
		return;
	/* The outermost frames may be on another stack. */
	while (count && result->stack_pointers[count - 1] - window->address > window->size)
		count--;
	if (!count)
		return;

	uint64_t used = result->stack_pointers[count - 1] - window->address;
	uint32_t size = MIN_UNKNOWN_STACK_SIZE;

	if (result->status == STACK_TOO_DEEP && !linked_stack_is_missing(record, result))
		used = 2ULL * window->size;
	process->max_unknown_stack_depth = MAX(process->max_unknown_stack_depth, used);
	while (size < 2 * process->max_unknown_stack_depth && size < MAX_STACK_SIZE)
		size *= 2;
	process->settings.unknown_stack_size = size;
}

/* Sets builder->frames and `status` from the physical stack and the runtimes' edits. */
static enum progress expand_stack(struct stack_builder *builder,
				  const struct stack_request *request,
				  const struct unwind_input *input,
				  const struct unwind_result *result, enum stack_status *status)
{
	struct runtime_sample sample = {.head = &request->record->head,
					.input = input,
					.code = &builder->source,
					.must_finish = request->must_finish};

	stack_expansion_begin(&builder->expansion,
			      (struct physical_stack){.frames = result->frames,
						      .stack_pointers = result->stack_pointers,
						      .frame_pointers = result->frame_pointers,
						      .count = result->count,
						      .status = result->status});
	registry_for_each(runtime, runtime) {
		struct runtime_process *process =
			&request->process->runtimes[runtime - runtime_list];

		if (!process->state || !(*runtime)->expand_stack)
			continue;
		sample.section = input->sections[(*runtime)->section_type];
		if ((*runtime)->expand_stack(process, &sample, &builder->expansion) ==
			    EXPAND_PENDING &&
		    !request->must_finish)
			return AWAITS_RUNTIME;
	}
	stack_expansion_finish(&builder->expansion, &builder->frames);
	*status = builder->expansion.physical.status;
	return COMPLETED;
}

/* Sections of an unknown type are ignored. */
static void locate_sections(const struct sample_record *record, struct unwind_input *input)
{
	for (const struct section_header *section = nullptr;
	     (section = raw_sample_next_section(record, section));)
		if (section->type != SECTION_NONE && section->type < SECTION_TYPE_COUNT)
			input->sections[section->type] =
				(struct section_view){.bytes = section + 1, .size = section->size};
	input->leaf_code = input->sections[SECTION_LEAF_CODE].bytes;
}

static enum unwind_arch get_sample_arch(enum unwind_arch arch, const struct sample_record *record)
{
	return arch == UNWIND_X86_64 && record->head.flags & SAMPLE_32_BIT ? UNWIND_X86_32 : arch;
}

static enum progress build_stack(struct stack_builder *builder, const struct stack_request *request,
				 enum stack_status *status)
{
	const struct sample_record *record = request->record;
	struct stack_window windows[MAX_STACK_WINDOWS];
	struct unwind_input input = {
		.arch = get_sample_arch(builder->arch, record),
		.registers = (const uint64_t *)record->registers,
		.in_system_call = record->head.flags & SAMPLE_IN_SYSTEM_CALL,
		.time_ns = record->head.header.time_ns,
		.initial_sp = record->initial_sp,
		.windows = windows,
		.window_count = record->window_count,
	};

	builder->frames.count = 0;
	builder->changed_links = nullptr;
	if (!record->window_count)
		input.call_chain = raw_sample_find_section(record, SECTION_CALL_CHAIN);

	bool has_user_stack = record->window_count || input.call_chain.size;

	*status = has_user_stack ? STACK_NO_UNWIND_INFO : STACK_KERNEL_ONLY;
	if (!has_user_stack || (input.arch == UNWIND_ARM64 && record->head.flags & SAMPLE_32_BIT))
		return COMPLETED;
	locate_windows(record, windows);
	locate_sections(record, &input);
	builder->process = request->process;
	builder->space = request->space;
	builder->time_ns = record->head.header.time_ns;

	struct unwind_result result = unwinder_run(builder->unwinder, &input, &builder->source);

	if (result.pending && !request->must_finish)
		return AWAITS_UNWINDING;
	if (input.call_chain.size)
		return expand_stack(builder, request, &input, &result, status);
	update_unknown_stack_size(request->process, record, &result);
	builder->changed_links =
		linked_stack_table_update(&builder->linked_stacks, record, &result);
	if (builder->changed_links)
		request->process->settings.has_linked_stacks = true;
	if (stack_status_is_truncated(result.status))
		result.status = truncation_cause_classify(record, &result, request->space,
							  builder->max_stack_size);
	return expand_stack(builder, request, &input, &result, status);
}

enum progress stack_builder_run(struct stack_builder *builder, const struct stack_request *request,
				enum stack_status *status)
{
	enum progress progress = build_stack(builder, request, status);

	remote_memory_flush(&request->process->memory);
	return progress;
}
