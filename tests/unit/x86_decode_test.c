/* The control flow, effects and clobbered registers of single x86-64 instructions. */
#include "unit.h"
#include "unwind/arch.h"
#include "unwind/inference/machine_code.h"

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R11 = 11 };

constexpr uint64_t CODE_ADDRESS = 0x1000;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): ordered for the initializers */
struct test_case {
	const char *assembly;
	uint8_t size;
	const char *bytes;
	enum flow flow;
	uint64_t clobbered;
	uint8_t effect_count;
	struct effect first_effect;
};

struct test_source {
	struct code_source source;
	const struct test_case *test_case;
};

static enum lookup read_code(struct code_source *source, const struct code_region *region,
			     uint64_t address, size_t size, uint8_t *out)
{
	const struct test_case *test_case =
		container_of(source, struct test_source, source)->test_case;

	memset(out, 0, size);
	memcpy(out + (CODE_ADDRESS - address), test_case->bytes, test_case->size);
	return LOOKUP_FOUND;
}

static void check_instruction(const struct test_case *expected)
{
	struct test_source source = {.source.read_code = read_code, .test_case = expected};
	struct instruction actual;
	struct code code;

	print_message("%s\n", expected->assembly);
	code_init(&code, &arch_x86_64, &source.source, nullptr);
	code_decode(&code, CODE_ADDRESS, &actual);
	assert_int_equal(actual.size, expected->size);
	assert_int_equal(actual.flow, expected->flow);
	assert_int_equal(actual.clobbered, expected->clobbered);
	assert_int_equal(actual.effect_count, expected->effect_count);
	assert_int_equal(actual.effects[0].kind, expected->first_effect.kind);
	assert_int_equal(actual.effects[0].number, expected->first_effect.number);
	assert_int_equal(actual.effects[0].base, expected->first_effect.base);
	assert_int_equal(actual.effects[0].offset, expected->first_effect.offset);
}

static void test_implicit_and_partial_writes_clobber_registers(void **state)
{
	static const struct test_case cases[] = {
		{"cpuid", 2, "\x0f\xa2", .clobbered = 1 << RAX | 1 << RBX | 1 << RCX | 1 << RDX},
		{"bts $63, %rbp", 5, "\x48\x0f\xba\xed\x3f", .clobbered = 1 << RBP},
		{"blsr %rax, %rbx", 5, "\xc4\xe2\xe0\xf3\xc8", .clobbered = 1 << RBX},
		{"mov $1, %bh", 2, "\xb7\x01", .clobbered = 1 << RBX},
		{"cmove %rax, %rbp", 4, "\x48\x0f\x44\xe8", .clobbered = 1 << RBP},
		{"rep movsb", 2, "\xf3\xa4", .clobbered = 1 << RCX | 1 << RSI | 1 << RDI},
		{"cmpsb", 1, "\xa6", .clobbered = 1 << RSI | 1 << RDI},
		{"scasb", 1, "\xae", .clobbered = 1 << RDI},
		{"push %ax", 2, "\x66\x50", .clobbered = 1 << RSP},
		{"mov %fs:(%rax), %rbx", 4, "\x64\x48\x8b\x18", .clobbered = 1 << RBX},
		{"syscall", 2, "\x0f\x05", FLOW_SYSTEM_CALL, 1 << RAX | 1 << RCX | 1 << R11},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_instruction(&cases[i]);
}

static void test_stack_operations_have_effects(void **state)
{
	static const struct test_case cases[] = {
		{"push %rbp", 1, "\x55", .effect_count = 2, {EFFECT_STORE, RBP, RSP, -8}},
		{"sub $-128, %rsp",
		 4,
		 "\x48\x83\xec\x80",
		 .effect_count = 1,
		 {EFFECT_SET, RSP, RSP, 128}},
		{"mov -8(%rbp), %rbx",
		 4,
		 "\x48\x8b\x5d\xf8",
		 .effect_count = 1,
		 {EFFECT_LOAD, RBX, RBP, -8}},
		{"leave", 1, "\xc9", .effect_count = 3, {EFFECT_SET, RSP, RBP, 0}},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_instruction(&cases[i]);
}

static void test_control_flow_is_classified(void **state)
{
	static const struct test_case cases[] = {
		{"endbr64", 4, "\xf3\x0f\x1e\xfa", FLOW_NEXT},
		{"xchg %ax, %ax", 2, "\x66\x90", FLOW_PADDING},
		{"xbegin", 6, "\xc7\xf8\x10\0\0\0", FLOW_BRANCH},
		{"data16 data16 rex.W call", 8, "\x66\x66\x48\xe8\x10\0\0\0", FLOW_CALL},
		{"notrack jmp *%rax", 3, "\x3e\xff\xe0", FLOW_INDIRECT_JUMP},
		{"jmp *16(%rip)", 6, "\xff\x25\x10\0\0\0", FLOW_RETURN},
		{"ud2", 2, "\x0f\x0b", FLOW_STOP},
		{"hlt", 1, "\xf4", FLOW_STOP},
		{"invalid opcode", 1, "\x06", FLOW_STOP},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_instruction(&cases[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_implicit_and_partial_writes_clobber_registers),
		cmocka_unit_test(test_stack_operations_have_effects),
		cmocka_unit_test(test_control_flow_is_classified),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
