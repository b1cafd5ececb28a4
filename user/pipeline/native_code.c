#include "pipeline/native_code.h"

static void run_load_job(struct job *job)
{
	struct native_code *code = container_of(job, struct native_code, job);

	native_file_load(&code->file, &code->context->debug_search);
	if (code->context->names_locks)
		data_symbols_read(&code->file.variables, code->file.binary->file.elf,
				  code->file.debug.debug);
}

static void complete_load_job(struct job *job)
{
	struct native_code *code = container_of(job, struct native_code, job);

	code->is_loading = false;
	code->cfi = code->file.cfi;
	code->runtime_binaries = code->file.runtime_binaries;
	code->has_runtime = code->file.has_runtime;
	binary_drop(code->binary);
}

static struct frame describe_frame(struct code_owner *owner, uint64_t address,
				   struct naming *naming)
{
	struct native_code *code = container_of(owner, struct native_code, owner);

	return native_namer_describe_frame(&code->namer, address, naming);
}

static void run_unload_job(struct job *job)
{
	struct native_code *code = container_of(job, struct native_code, job);

	code_pages_deinit(&code->pages);
	native_file_deinit(&code->file);
	free(code);
}

static void destroy_owner(struct code_owner *owner, struct naming *naming)
{
	struct native_code *code = container_of(owner, struct native_code, owner);

	native_namer_deinit(&code->namer);
	code->job = (struct job){.run = run_unload_job};
	io_worker_pool_submit(code->context->io_worker_pool, &code->job);
}

struct native_code *native_code_get_or_create(const struct native_context *context,
					      struct binary *binary)
{
	if (binary->native_code)
		return binary->native_code;

	struct native_code *code = binary->native_code = NEW(struct native_code);
	uint32_t serial = code_owner_allocate_serial();

	*code = (struct native_code){
		.owner = {.describe = describe_frame, .destroy = destroy_owner, .serial = serial},
		.context = context,
		.binary = binary,
		.file.binary = binary,
		.namer = {.file = &code->file, .cache = context->name_cache, .serial = serial},
	};
	if (binary->state == BINARY_OPEN) {
		code->is_loading = true;
		code->job = (struct job){.run = run_load_job, .done = complete_load_job};
		binary_hold(binary);
		io_worker_pool_submit(context->io_worker_pool, &code->job);
	}
	return code;
}

uint64_t native_code_get_bias(const struct native_code *code, const struct mapping *mapping)
{
	return native_file_get_bias(&code->file, mapping);
}

void native_code_retire(struct binary *binary)
{
	struct native_code *code = binary->native_code;

	queue_retire_owner(code->context->queue, &code->owner);
}
