/* Fuzzes the PHP runtime's untrusted inputs: the ELF file, process memory and BPF's copies. */
#include "base/reader.h"
#include "runtime/php/binary.h"
#include "runtime/php/function.h"
#include "runtime/php/php.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

constexpr uint32_t FILE_SERIAL = 1;
constexpr size_t MAX_NATIVE_FRAMES = 8;
constexpr size_t MEMORY_WORDS = 64;

static const struct php_binary binary = {
	.settings = {1, 96, 104, 168}, .loop = {0, 1}, .entries = {{1, 1}, {2, 1}, {3, 1}}};
static struct naming naming;

static void fuzz_detection(struct reader input)
{
	struct buffer image = {};
	scoped(elf_file) struct elf_file *elf = nullptr;

	buffer_append(&image, input.at, reader_get_remaining(&input));
	error_destroy(elf_file_open_image(&image, &elf));
	if (elf)
		free(php_binary_detect(elf, "php"));
}

/* The fuzzer's memory is the target's. A word whose high byte is 0xff points into it. */
static void fuzz_fetch(struct reader input)
{
	static uint64_t memory[MEMORY_WORDS];
	struct remote_reader remote = {&live_process_access, getpid(), getpid()};
	struct php_function_key key = {.address = (uintptr_t)memory};

	for (size_t i = 0; i < MEMORY_WORDS; i++) {
		uint64_t word = reader_read_u64(&input);

		memory[i] = word >> 56 == 0xff ? (uintptr_t)&memory[word % MEMORY_WORDS] :
						 word & 0xffff0000ffff;
	}

	struct interpreter_code *code = php_cache_type.fetch_code(&remote, &binary.settings, &key);

	if (code) {
		code->owner.describe(&code->owner, 1, &naming);
		code->owner.destroy(&code->owner, &naming);
	}
}

static void destroy_owner(struct runtime_host *host, struct code_owner *owner)
{
	owner->destroy(owner, &naming);
}

static void discard_diagnostic(struct runtime_host *host, const char *line)
{
}

static void check_logical_frames(struct stack_expansion *expansion)
{
	scoped(vector) unwound_frames frames = {};

	stack_expansion_finish(expansion, &frames);
	if (!frames.count || expansion->physical.status >= STACK_STATUS_COUNT)
		abort();
	vector_for_each(frame, &frames) {
		struct code_owner *owner = frame->owner;

		if (owner->describe && !owner->describe(owner, frame->address, &naming).name)
			abort();
	}
}

/* `input` is a shape, a byte for each native frame, and the section after its settings. */
static void expand_sample(struct runtime_process *process, struct reader input)
{
	static struct code_owner files[] = {{.serial = FILE_SERIAL}, {.serial = FILE_SERIAL + 1}};
	static const uint64_t registers[64], stack_pointers[MAX_NATIVE_FRAMES];
	struct unwound_frame frames[MAX_NATIVE_FRAMES];
	struct stack_expansion expansion = {};
	scoped(buffer) struct buffer payload = {};
	uint8_t shape = reader_read_u8(&input);

	for (size_t i = 0; i < MAX_NATIVE_FRAMES; i++) {
		uint8_t choice = reader_read_u8(&input);

		frames[i] = (struct unwound_frame){choice % 8, &files[choice / 8 % 2]};
	}
	buffer_append(&payload, &binary.settings, sizeof(binary.settings));
	buffer_append(&payload, input.at, reader_get_remaining(&input) / 8 * 8);

	scoped(memory) void *exact_copy = alloc_copy(payload.data, payload.size);
	struct section_view section = {exact_copy, payload.size};
	struct unwind_input unwound = {.registers = registers, .sections[SECTION_PHP] = section};

	stack_expansion_begin(
		&expansion,
		(struct physical_stack){.frames = frames,
					.stack_pointers = stack_pointers,
					.count = shape % MAX_NATIVE_FRAMES + 1,
					.status = shape & 0x80 ? STACK_COMPLETE : STACK_TOO_DEEP});
	if (php_runtime.expand_stack(process,
				     &(struct runtime_sample){.head = &(struct sample_header){},
							      .section = section,
							      .input = &unwound,
							      .must_finish = true},
				     &expansion) != EXPAND_DONE)
		abort();
	check_logical_frames(&expansion);
	stack_expansion_deinit(&expansion);
}

static void fuzz_sample(struct reader input)
{
	struct runtime_host host = {.retire = destroy_owner, .add_diagnostic = discard_diagnostic};
	struct process_settings settings = {};
	struct remote_memory memory = {}; /* never flushed, so its tasks are cancelled */
	struct runtime_process process = {&host, &(struct live_process){}, &settings, &memory};

	php_runtime.attach_process(&process, (void *)&binary,
				   &(struct code_region){.serial = FILE_SERIAL});
	/* The second expansion uses what the first has cached. */
	expand_sample(&process, input);
	expand_sample(&process, input);
	php_runtime.detach_process(&process);
	remote_memory_deinit(&memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_make(data, size);
	uint8_t mode = reader_read_u8(&input) % 4;
	scoped(profile) struct profile *profile = profile_create();

	naming.profile = profile;
	if (mode == 0)
		fuzz_detection(input);
	else if (mode == 1)
		fuzz_fetch(input);
	else
		fuzz_sample(input);
	return 0;
}
