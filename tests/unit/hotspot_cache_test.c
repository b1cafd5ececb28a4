/* When the cache may use what it read from a JVM after the sample. The JVM is a byte array. */
#include "base/clock.h"
#include "runtime/hotspot/code_cache.h"
#include "unit.h"

constexpr uint64_t SEGMENT_MAP = 0x100;
constexpr uint64_t EPOCH = 0x200;
constexpr uint64_t COLLECTIONS = 0x210;
constexpr uint64_t BLOB_TYPE = 0x220;
constexpr uint64_t METHOD = 0x400;
constexpr uint64_t SYMBOL = 0x800;
constexpr uint64_t LOADER = 0xc00;
constexpr uint64_t CODE_START = 0x1000;
constexpr uint64_t BLOB = CODE_START + 2 * BLOCK_IS_USED + 2;
constexpr uint64_t PC = CODE_START + 0x180;
constexpr uint64_t POOL_CACHE_ADDRESS = 0x30;
constexpr char ABSENT[] = "absent";

static uint8_t jvm_memory[0x2000];

struct fixture {
	struct hotspot_vm vm;
	struct runtime_host host;
	struct live_process live;
	struct remote_memory memory;
	struct runtime_process process;
	struct hotspot_cache *cache;
};

struct test_sample {
	uint64_t time_ns;
	uint32_t epoch;
	uint32_t compile_id; /* 0 if BPF captured nothing */
};

static bool read_memory(uint32_t tid, uint64_t address, void *out, size_t size)
{
	if (address + size > sizeof(jvm_memory))
		return false;
	memcpy(out, jvm_memory + address, size);
	return true;
}

static const struct process_access fake_access = {.read_memory = read_memory};

/* Field N is the 16 bits at offset 2 * N of any structure. */
static void put_field(uint64_t object, enum hotspot_field field, uint16_t value)
{
	memcpy(jvm_memory + object + sizeof(value) * field, &value, sizeof(value));
}

/* Loads and compiles a method named `name`.`name`, always at the same addresses. */
static void load_method(char name, uint16_t compile_id)
{
	put_field(SYMBOL, SYMBOL_BODY, name);
	put_field(BLOB, NMETHOD_COMPILE_ID, compile_id);
}

static void retire_owner(struct runtime_host *host, struct code_owner *owner)
{
	owner->destroy(owner, nullptr);
}

/* One structure is the Method, its ConstMethod, its ConstantPool and its class. */
static void fill_jvm_memory(void)
{
	memset(jvm_memory, 0, sizeof(jvm_memory));
	memcpy(jvm_memory + BLOB_TYPE, "native nmethod", sizeof("native nmethod"));
	put_field(CODE_START, BLOCK_IS_USED, 1);
	put_field(BLOB, BLOB_NAME, BLOB_TYPE);
	put_field(BLOB, BLOB_SIZE, 0x200);
	put_field(BLOB, NMETHOD_METHOD, METHOD);
	put_field(METHOD, METHOD_CONST, METHOD);
	put_field(METHOD, METHOD_CODE, BLOB);
	put_field(METHOD, CONST_POOL, METHOD);
	put_field(METHOD, CONST_NAME_INDEX, 32);
	put_field(METHOD, POOL_HOLDER, METHOD);
	put_field(METHOD, POOL_CACHE, POOL_CACHE_ADDRESS);
	put_field(METHOD, KLASS_NAME, SYMBOL);
	put_field(METHOD + 32 * sizeof(uint64_t), SIZEOF_POOL, SYMBOL);
	put_field(SYMBOL, SYMBOL_LENGTH, 1);
	load_method('a', 1);
}

static int set_up(void **state)
{
	struct fixture *fixture = *state = NEW(struct fixture);
	struct hotspot_vm *vm = &fixture->vm;

	*vm = (struct hotspot_vm){.version = 21,
				  .code_start = CODE_START,
				  .collection_counter = COLLECTIONS,
				  .epoch_counters = {EPOCH},
				  .heap_count = 1,
				  .heaps = {{CODE_START, sizeof(jvm_memory), SEGMENT_MAP, 10}}};
	for (size_t field = 0; field < HOTSPOT_FIELD_COUNT; field++)
		vm->layout.fields[field] = (struct field_layout){2 * field, 2};
	vm->layout.fields[SIZEOF_BLOCK].offset = BLOB - CODE_START;
	fill_jvm_memory();
	assert_no_error(io_worker_pool_create(&fixture->host.io_worker_pool));
	fixture->host.retire = retire_owner;
	fixture->memory =
		(struct remote_memory){fixture->host.io_worker_pool, &fake_access, &fixture->live};
	fixture->process = (struct runtime_process){&fixture->host, &fixture->live,
						    .memory = &fixture->memory};
	fixture->cache = hotspot_cache_create(&fixture->process, vm);
	return 0;
}

static int tear_down(void **state)
{
	scoped(memory) struct fixture *fixture = *state;

	hotspot_cache_destroy(fixture->cache);
	remote_memory_deinit(&fixture->memory);
	io_worker_pool_destroy(fixture->host.io_worker_pool);
	return 0;
}

static struct test_sample take_sample(uint32_t compile_id)
{
	return (struct test_sample){clock_get_time_ns(), jvm_memory[EPOCH], compile_id};
}

/* Returns the name of the compiled or interpreted method of `sample`, or ABSENT. */
static const char *find_name(struct fixture *fixture, struct test_sample sample, bool is_compiled)
{
	const uint32_t section[] = {sample.epoch, 1, PC - CODE_START, BLOB_TYPE, sample.compile_id};
	struct java_sample java = java_sample_make(
		sample.time_ns,
		(struct section_view){section, sample.compile_id ? sizeof(section) : 0});

	while (true) {
		struct java_method *method = nullptr;
		struct code_blob *blob = nullptr;
		enum cache_result result =
			is_compiled ? hotspot_cache_find_blob(fixture->cache, &java, PC, &blob) :
				      hotspot_cache_find_method(fixture->cache, &java, METHOD,
								POOL_CACHE_ADDRESS, &method);

		if (result == CACHE_ABSENT)
			return ABSENT;
		if (result == CACHE_FOUND)
			return is_compiled ? blob->methods.items[0]->name : method->name;
		remote_memory_flush(&fixture->memory);
		while (!io_worker_pool_wait_until_idle(fixture->host.io_worker_pool))
			;
	}
}

static void test_blob_needs_the_captured_identity(void **state)
{
	struct test_sample before = take_sample(1);

	load_method('b', 2);
	assert_string_equal(find_name(*state, before, true), ABSENT);
	assert_string_equal(find_name(*state, take_sample(2), true), "b.b");
	before = take_sample(2);
	load_method('c', 3);
	assert_string_equal(find_name(*state, before, true), "b.b");
	assert_string_equal(find_name(*state, take_sample(3), true), "c.c");
}

static void test_blob_without_identity_needs_no_collection_or_an_earlier_read(void **state)
{
	assert_string_equal(find_name(*state, take_sample(0), true), "a.a");

	struct test_sample before = take_sample(0);

	jvm_memory[COLLECTIONS]++;
	load_method('b', 2);
	assert_string_equal(find_name(*state, before, true), ABSENT);
	assert_string_equal(find_name(*state, take_sample(0), true), "b.b");
}

static void test_stale_blob_header_does_not_get_the_successors_method(void **state)
{
	struct test_sample before = take_sample(1);

	jvm_memory[EPOCH]++;
	load_method('b', 1);
	put_field(METHOD, METHOD_CODE, 0);
	assert_string_equal(find_name(*state, before, true), ABSENT);
}

static void test_method_needs_the_samples_epoch(void **state)
{
	struct test_sample before = take_sample(1);

	/* The class is unloaded, and its memory is reused only after it has been read. */
	jvm_memory[EPOCH]++;
	assert_string_equal(find_name(*state, before, false), ABSENT);
	load_method('b', 2);
	assert_string_equal(find_name(*state, take_sample(2), false), "b.b");
	before = take_sample(2);
	jvm_memory[EPOCH]++;
	load_method('c', 3);
	assert_string_equal(find_name(*state, before, false), "b.b");
	assert_string_equal(find_name(*state, take_sample(3), false), "c.c");
}

static void test_permanent_method_serves_later_epochs(void **state)
{
	struct test_sample before = take_sample(1);

	put_field(METHOD, KLASS_LOADER_DATA, LOADER);
	put_field(METHOD, KLASS_POOL, METHOD);
	jvm_memory[EPOCH]++;
	assert_string_equal(find_name(*state, before, false), ABSENT);
	jvm_memory[EPOCH]++;
	before = take_sample(1);
	jvm_memory[EPOCH]++;
	assert_string_equal(find_name(*state, before, false), "a.a");
}

static void test_redefined_method_is_absent(void **state)
{
	struct test_sample before = take_sample(1);

	put_field(METHOD, POOL_CACHE, POOL_CACHE_ADDRESS + 8);
	assert_string_equal(find_name(*state, before, false), ABSENT);
}

#define JVM_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		JVM_TEST(test_blob_needs_the_captured_identity),
		JVM_TEST(test_blob_without_identity_needs_no_collection_or_an_earlier_read),
		JVM_TEST(test_stale_blob_header_does_not_get_the_successors_method),
		JVM_TEST(test_method_needs_the_samples_epoch),
		JVM_TEST(test_permanent_method_serves_later_epochs),
		JVM_TEST(test_redefined_method_is_absent),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
