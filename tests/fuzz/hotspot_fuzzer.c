/* What a JVM can make the HotSpot runtime read: its tables, code cache, methods and stacks. */
#include "runtime/hotspot/java_step.h"
#include "runtime/hotspot/thread_names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input is the JVM's memory from address 0, followed by zeros. */
constexpr size_t MEMORY_SIZE = 1 << 14;
constexpr uint64_t CODE_START = 0x800, SEGMENT_MAP = 0x100, STACK = 0x200, STACK_SIZE = 0x100;
constexpr uint64_t REGISTERS = 0x300, SECTION = 0x380, SECTION_SIZE = 0x40;
constexpr size_t MAX_FRAMES = 8;

alignas(uint64_t) static uint8_t jvm_memory[MEMORY_SIZE];
static struct naming naming;

static bool read_memory(uint32_t tid, uint64_t address, void *out, size_t size)
{
	if (address > MEMORY_SIZE || size > MEMORY_SIZE - address)
		return false;
	memcpy(out, jvm_memory + address, size);
	return true;
}

static const struct process_access fake_access = {.read_memory = read_memory};

static void read_tables(void)
{
	struct remote_reader remote = {&fake_access};
	struct hotspot_symbols symbols;
	struct hotspot_vm vm;
	const char *missing_name;

	for (size_t i = 0; i < HOTSPOT_SYMBOL_COUNT; i++)
		symbols.addresses[i] = (i + 1) * sizeof(uint64_t);
	if (hotspot_vm_read(&remote, &symbols, 0, &vm, &missing_name) == VM_UNSUPPORTED &&
	    !missing_name)
		abort();
}

/* Field N is the 16 bits at offset 2 * N of any structure. seeds.py has the same layout. */
static struct hotspot_vm create_vm(uint8_t mode)
{
	struct hotspot_vm vm = {
		.arch = mode & 2 ? &arch_arm64 : &arch_x86_64,
		.version = mode & 4 ? 25 : 17,
		.code_start = CODE_START,
		.code_end = MEMORY_SIZE,
		.interpreter_start = MEMORY_SIZE - 0x100,
		.interpreter_end = MEMORY_SIZE,
		.call_stub_return = MEMORY_SIZE - 0x200,
		.heap_count = 1,
		.heaps = {{CODE_START, MEMORY_SIZE, SEGMENT_MAP, 10}},
	};

	for (size_t field = 0; field < HOTSPOT_FIELD_COUNT; field++)
		vm.layout.fields[field] = (struct field_layout){2 * field, 2};
	vm.layout.fields[SIZEOF_NMETHOD].offset = 2 * HOTSPOT_FIELD_COUNT;
	vm.layout.fields[SIZEOF_BLOCK].offset = 2 * BLOCK_IS_USED + 2;
	vm.layout.fields[SIZEOF_PC].offset = 8;
	vm.layout.fields[PC_OFFSET].offset = 0;
	vm.layout.fields[PC_SCOPE].offset = 4;
	if (mode & 4)
		vm.layout.fields[BLOB_CODE_BEGIN].size = 0;
	return vm;
}

static void retire_owner(struct runtime_host *host, struct code_owner *owner)
{
	owner->destroy(owner, &naming);
}

/* Returns false if the walk is pending. */
static bool walk_stack(struct java_unwinder *unwinder, uint8_t mode)
{
	const struct arch *arch = unwinder->vm->arch;
	struct stack_window window = {STACK, STACK_SIZE, jvm_memory + STACK};
	struct unwind_input input = {.arch = mode & 2 ? UNWIND_ARM64 : UNWIND_X86_64,
				     .time_ns = 1,
				     .leaf_code = mode & 8 ? jvm_memory : nullptr};
	struct walk walk = {.arch = arch, .input = &input, .memory = {&window, 1, 8}};
	struct registers registers = {.known = make_low_mask(arch->pc + 1)};
	struct unwound_frame frames[MAX_FRAMES] = {};
	struct site site = {.kind = mode & 16 ? SITE_RETURN : SITE_INTERRUPTED};
	enum step_result result = STEP_UNWOUND;

	input.sections[SECTION_HOTSPOT] = (struct section_view){jvm_memory + SECTION, SECTION_SIZE};
	for (size_t i = 0; i <= arch->pc; i++)
		memcpy(&registers.values[i], jvm_memory + REGISTERS + 2 * i, 2);
	for (size_t count = 1; count <= MAX_FRAMES && result == STEP_UNWOUND; count++) {
		struct frame_step step = {&walk, &site, .frames = frames, count, &registers};

		site.pc = registers.values[arch->pc];
		result = java_unwinder_step(unwinder, &step);
		site.kind = SITE_RETURN;

		struct code_owner *owner = frames[count - 1].owner;

		if (owner && !owner->describe(owner, frames[count - 1].address, &naming).name)
			abort();
	}
	return result != STEP_PENDING && !hotspot_cache_is_pending(unwinder->cache, 1);
}

static void unwind_sample(uint8_t mode)
{
	static struct io_worker_pool *io_worker_pool;

	if (!io_worker_pool && io_worker_pool_create(&io_worker_pool))
		abort();

	struct hotspot_vm vm = create_vm(mode);
	struct runtime_host host = {.io_worker_pool = io_worker_pool, .retire = retire_owner};
	struct live_process live = {};
	struct remote_memory memory = {io_worker_pool, &fake_access, &live};
	struct runtime_process process = {&host, &live, .memory = &memory};
	struct java_unwinder unwinder = {&vm, hotspot_cache_create(&process, &vm), &memory};
	struct thread_names *names = thread_names_create(&process, &vm);
	struct sample_header head = {.header.time_ns = 1, .comm = "123456789012345"};

	thread_names_request(names, &head, STACK);
	for (size_t i = 0; !walk_stack(&unwinder, mode) && i < MAX_FRAMES; i++) {
		remote_memory_flush(&memory);
		io_worker_pool_wait_until_idle(io_worker_pool);
	}

	const char *name = thread_names_find(names, &head);

	if (name && strncmp(name, head.comm, COMM_SIZE - 1) != 0)
		abort();
	thread_names_destroy(names);
	hotspot_cache_destroy(unwinder.cache);
	remote_memory_deinit(&memory);
	while (!io_worker_pool_wait_until_idle(io_worker_pool))
		;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(profile) struct profile *profile = profile_create();

	naming = (struct naming){.profile = profile};
	memset(jvm_memory, 0, MEMORY_SIZE);
	memcpy(jvm_memory, data, MIN(size, MEMORY_SIZE));
	if (jvm_memory[0] & 1)
		read_tables();
	else
		unwind_sample(jvm_memory[0]);
	vector_deinit(&naming.resolved_symbols);
	return 0;
}
