/* Fuzzes the CPython runtime's untrusted inputs: the ELF file, process memory and BPF's copies. */
#include "abi/python_layout.h"
#include "runtime/python/debug_offsets.h"
#include "runtime/python/fetch.h"
#include "runtime/python/interpreter.h"
#include "runtime/python/python.h"
#include "runtime/python/thread_names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { STACK = 0x1000, STACK_WORDS = 32, NATIVE_FRAMES = 8, CODE_TYPE = 1, MEMORY_WORDS = 128 };

constexpr uint32_t FILE_SERIAL = 1;

static struct naming naming;

static void fuzz_detection(struct reader input)
{
	struct buffer image = {0};
	scoped(elf_file) struct elf_file *elf = nullptr;

	(void)python_parse_asyncio_offsets(input, &(struct python_task_layout){});
	buffer_append(&image, input.at, reader_get_remaining(&input));
	error_destroy(elf_file_open_image(&image, &elf));
	if (elf)
		free(python_interpreter_find(elf, "python"));
}

/* The fuzzer's memory is the target's memory. A word that starts with 0xff points into it. */
static void fuzz_fetch(struct reader input, const struct python_settings *settings, bool is_static)
{
	static uint64_t memory[MEMORY_WORDS];
	struct remote_reader remote = {&live_process_access, getpid(), getpid()};
	struct python_code_key key = {(uintptr_t)memory, .is_static = is_static};

	for (size_t i = 0; i < MEMORY_WORDS; i++) {
		uint8_t small = reader_read_u8(&input);

		memory[i] = small == 0xff ?
				    (uintptr_t)&memory[reader_read_u8(&input) % MEMORY_WORDS] :
				    small;
	}

	scoped(buffer) struct buffer name = {};
	struct python_thread_key thread = {(uintptr_t)&memory[MEMORY_WORDS / 2]};

	python_fetch_thread_name(&remote, &settings->layout, thread, &name);

	struct python_code *code = python_fetch_code(&remote, settings, &key);

	if (code)
		code->base.owner.describe(&code->base.owner, reader_read_u8(&input), &naming);
	python_code_destroy(code);
}

static void retire_owner(struct runtime_host *host, struct code_owner *owner)
{
	owner->destroy(owner, &naming);
}

static void accept_diagnostic(struct runtime_host *host, const char *line)
{
}

static void list_tasks(const struct runtime *runtime, struct runtime_process *process,
		       struct section_view section, uint8_t shape)
{
	struct sample_header head = {.flags = shape & 0x40 ? SAMPLE_WAIT_IS_OPEN :
							     SAMPLE_WAIT_CONTINUES};
	struct suspended_tasks suspended = {};

	runtime->list_suspended_tasks(process, &head, section, &suspended);
	vector_deinit(&suspended.tasks);
	vector_deinit(&suspended.frames);
}

static void expand_sample(const struct runtime *runtime, struct runtime_process *process,
			  struct reader input)
{
	static struct code_owner files[] = {{.serial = FILE_SERIAL}, {.serial = FILE_SERIAL + 1}};
	scoped(vector) unwound_frames logical = {};
	struct stack_expansion expansion = {};
	uint64_t stack[STACK_WORDS];
	uint64_t stack_pointers[NATIVE_FRAMES];
	scoped(vector) unwound_frames frames = {0};
	uint8_t shape = reader_read_u8(&input);

	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = STACK + reader_read_u8(&input);
	for (size_t i = 0; i <= shape % NATIVE_FRAMES; i++) {
		uint8_t choice = reader_read_u8(&input);

		stack_pointers[i] = STACK + choice;
		vector_push(&frames, (struct unwound_frame){choice % 4, &files[choice / 4 % 2]});
	}

	scoped(memory) void *data = alloc_copy(input.at, reader_get_remaining(&input));

	if (reader_get_remaining(&input) >= sizeof(struct python_sample)) {
		((struct python_sample *)data)->code_type = CODE_TYPE;
		((struct python_sample *)data)->builtin_layout = 0;
	}

	struct stack_window window = {STACK, sizeof(stack), (const uint8_t *)stack};
	struct unwind_input unwound = {.windows = &window, .window_count = 1};
	struct runtime_sample sample = {.head = &(struct sample_header){},
					.section = {data, reader_get_remaining(&input) & ~7U},
					.input = &unwound};

	stack_expansion_begin(
		&expansion,
		(struct physical_stack){.frames = frames.items,
					.stack_pointers = stack_pointers,
					.count = frames.count,
					.status = shape & 0x80 ? STACK_COMPLETE : STACK_TOO_DEEP});
	/* A sample may be deferred once, and must then be done. */
	if (runtime->expand_stack(process, &sample, &expansion) == EXPAND_PENDING) {
		remote_memory_flush(process->memory);
		if (!io_worker_pool_wait_until_idle(process->host->io_worker_pool) ||
		    runtime->expand_stack(process, &sample, &expansion) == EXPAND_PENDING)
			abort();
	}
	list_tasks(runtime, process, sample.section, shape);
	stack_expansion_finish(&expansion, &logical);
	stack_expansion_deinit(&expansion);
	if (!logical.count || expansion.physical.status >= STACK_STATUS_COUNT)
		abort();
	vector_for_each(frame, &logical) {
		struct code_owner *owner = frame->owner;

		if (owner->describe && !owner->describe(owner, frame->address, &naming).name)
			abort();
	}
}

static void fuzz_sample(struct reader input, struct python_interpreter *interpreter)
{
	static struct io_worker_pool *io_worker_pool;

	if (!io_worker_pool && io_worker_pool_create(&io_worker_pool))
		abort();

	struct runtime_host host = {.io_worker_pool = io_worker_pool,
				    .retire = retire_owner,
				    .add_diagnostic = accept_diagnostic};
	struct live_process exited = {.exited_ns = 1};
	struct process_settings settings = {0};
	struct remote_memory memory = {io_worker_pool, &live_process_access, &exited};
	struct runtime_process process = {&host, &exited, &settings, &memory};

	python_runtime.attach_process(&process, interpreter,
				      &(struct code_region){.serial = FILE_SERIAL});
	expand_sample(&python_runtime, &process, input);
	expand_sample(&python_runtime, &process, input);
	python_runtime.detach_process(&process);
	remote_memory_deinit(&memory);
	io_worker_pool_wait_until_idle(io_worker_pool);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_make(data, size);
	uint8_t mode = reader_read_u8(&input);
	size_t layout_index = reader_read_u8(&input) % PYTHON_LAYOUT_COUNT;
	/* Low addresses are in the interpreter's file, so their code needs no valid check. */
	struct python_interpreter interpreter = {
		.settings = {.code_type = CODE_TYPE,
			     .tasks.thread_task_list = 1,
			     .layout = python_layouts[layout_index]},
		.loop_start = 3,
		.loop_size = mode & 4 ? 1 : 1 << 16,
		.image_end = UINT64_C(1) << 63,
	};
	scoped(profile) struct profile *profile = profile_create();

	naming.profile = profile;
	/* Whatever layout the parser accepts must be safe to read with. */
	if (mode & 16 && !python_parse_debug_offsets(input, &interpreter.settings))
		return 0;
	if (mode & 16)
		reader_read_bytes(&input, 1024);
	if (mode % 4 == 0)
		fuzz_detection(input);
	else if (mode % 4 == 1)
		fuzz_fetch(input, &interpreter.settings, !(mode & 8));
	else
		fuzz_sample(input, &interpreter);
	return 0;
}
