#include "source/bpf/usdt.h"
#include "unit.h"

enum { NONE = PROBE_NO_REGISTER, RAX = 10, RDX = 12, RDI = 14, RSP = 19 };

static void assert_arguments(uint16_t machine, const char *text,
			     const struct probe_argument_list *expected)
{
	struct probe_argument_list actual;

	usdt_parse_arguments(machine, text, &actual);
	assert_memory_equal(&actual, expected, sizeof(actual));
}

static void test_x86_operands(void **state)
{
	const struct probe_argument_list expected = {{
		{0, PROBE_ARGUMENT_VALUE, RDI, NONE, 0, 4, true},
		{-16, PROBE_ARGUMENT_MEMORY, RSP, NONE, 0, 8},
		{-5, PROBE_ARGUMENT_VALUE, NONE, NONE, 0, 2, true},
		{.kind = PROBE_ARGUMENT_UNREADABLE},
		{4, PROBE_ARGUMENT_MEMORY, RAX, RDX, 3, 1},
		{.kind = PROBE_ARGUMENT_UNREADABLE},
	}};

	assert_arguments(EM_X86_64,
			 "-4@%edi 8@-16(%rsp) -2@$-5 8@total(%rip) 1@4(%rax,%rdx,8) 16@%rax 8@%rax",
			 &expected);
}

static void test_arm64_operands(void **state)
{
	const struct probe_argument_list expected = {{
		{0, PROBE_ARGUMENT_VALUE, 19, NONE, 0, 8},
		{24, PROBE_ARGUMENT_MEMORY, 31, NONE, 0, 4, true},
		{7, PROBE_ARGUMENT_VALUE, NONE, NONE, 0, 4},
		{0, PROBE_ARGUMENT_MEMORY, 1, NONE, 0, 8},
	}};

	assert_arguments(EM_AARCH64, "8@x19 -4@[sp, 24] 4@7 8@[x1] 8@x99 8@[x1", &expected);
}

static void test_scope_operator_is_not_a_separator(void **state)
{
	struct probe_request request = {.kind = PROBE_FUNCTION};
	char with_file[] = "libdb.so:db::Table::get[abi:cxx11]";
	char without_file[] = "db::Table::get";

	assert_no_error(probe_request_parse(&request, with_file));
	assert_string_equal(request.file, "libdb.so");
	assert_string_equal(request.name, "db::Table::get[abi:cxx11]");
	assert_no_error(probe_request_parse(&request, without_file));
	assert_null(request.file);
	assert_error(probe_request_parse(&request, (char[]){"libc:"}), EINVAL);
}

static void test_file_name_matches_only_its_versions(void **state)
{
	const struct probe_request request = {.file = "libc"};

	assert_true(probe_request_matches_path(&request, "/lib/libc.so.6"));
	assert_true(probe_request_matches_path(&request, "/lib/libc-2.31.so"));
	assert_false(probe_request_matches_path(&request, "/lib/libc-client.so"));
	assert_false(probe_request_matches_path(&request, "/libc/libcrypt.so.1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_x86_operands),
		cmocka_unit_test(test_arm64_operands),
		cmocka_unit_test(test_scope_operator_is_not_a_separator),
		cmocka_unit_test(test_file_name_matches_only_its_versions),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
