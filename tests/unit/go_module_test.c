/* Tests that a Go program's inline trees are found wherever its release keeps their address. */
#include "../fuzz/go_tables.h"
#include "runtime/go/table.h"
#include "unit.h"

enum { TEXT = 0x1000, FUNCTION_SIZE = 8, DEFAULT_WORD = 43 };

/* Returns a program whose word `index` of runtime.moduledata is `gofunc`, or none if that is 0. */
static struct elf_file *make_program(size_t index)
{
	static const char names[] = "outer\0inner";
	/* At 1, a constant 1. At 4, -1 for two bytes and then inline index 0. */
	static const uint8_t programs[] = {0, 4, FUNCTION_SIZE, 0, 0, 2, 2, FUNCTION_SIZE - 2, 0, 0,
					   0, 0};
	/* The index, and a runtime._func with three pc-value programs and four function data. */
	static const uint32_t functions[] = {0, 16, FUNCTION_SIZE,  0,	      [8] = 1, 1,
					     1, 3,  [14] = 4 << 24, [17] = 4, [21] = 0};
	static const uint32_t inline_tree[] = {0, sizeof("outer"), 1, 0};
	const uint16_t sizes[] = {sizeof(names), 4, 4, sizeof(programs), sizeof(functions)};
	struct elf_file *elf = NEW(struct elf_file);
	scoped(buffer) struct buffer input = {};

	buffer_append_char(&input, IS_SINCE_1_20);
	buffer_append(&input, sizes, sizeof(sizes));
	buffer_append_char(&input, 2);
	buffer_append(&input, names, sizeof(names));
	memset(buffer_extend(&input, 8), 0, 8);
	buffer_append(&input, programs, sizeof(programs));
	buffer_append(&input, functions, sizeof(functions));
	buffer_append(&input, inline_tree, sizeof(inline_tree));
	*elf = (struct elf_file){.fd = -1, .is_64_bit = true};
	add_go_tables(reader_make(input.data, input.size), TEXT, elf);
	vector_push(&elf->segments, (Elf64_Phdr){.p_type = PT_LOAD, .p_filesz = elf->image.size});

	uint64_t *words = (uint64_t *)elf->image.data;
	uint64_t function_data = words[DEFAULT_WORD];

	/* The other words are addresses in the file too. */
	for (size_t i = 38; i < MODULE_WORDS; i++)
		words[i] = i == index ? function_data : function_data - sizeof(functions);
	return elf;
}

static void inline_trees_are_found_in_each_layout(void **state)
{
	static const size_t indexes[] = {38, 40, 43};

	for (size_t i = 0; i < ARRAY_SIZE(indexes); i++) {
		scoped(elf_file) struct elf_file *elf = make_program(indexes[i]);
		scoped(go_table) struct go_table *table = go_table_create(elf);
		struct go_function function;
		struct go_line lines[4];

		assert_true(go_table_find(table, TEXT + 4, &function));
		assert_int_equal(go_table_find_lines(table, &function, TEXT + 4, &(int64_t){1000},
						     lines, ARRAY_SIZE(lines)),
				 2);
		assert_string_equal(lines[0].function, "inner");
		assert_false(go_table_lacks_inline_trees(table));
	}
}

static void unknown_layout_is_reported(void **state)
{
	scoped(elf_file) struct elf_file *elf = make_program(0);
	scoped(go_table) struct go_table *table = go_table_create(elf);

	assert_true(go_table_lacks_inline_trees(table));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(inline_trees_are_found_in_each_layout),
		cmocka_unit_test(unknown_layout_is_reported),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
