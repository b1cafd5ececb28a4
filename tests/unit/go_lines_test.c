/* Tests the limit on the output thread's line decoding, with a synthetic Go program. */
#include "../fuzz/go_tables.h"
#include "runtime/go/go.h"
#include "unit.h"

enum { TEXT = 0x1000, FUNCTION_SIZE = 30000, NAME_SIZE = 10000 };

/* One function with a long name, and a new line at each byte. */
static struct elf_file *make_program(void)
{
	const uint32_t functions[] = {0, 16, FUNCTION_SIZE, 0, [8] = 1, 1, 1, [14] = 0};
	const uint16_t sizes[] = {NAME_SIZE + 1, 4, 1, 2 * FUNCTION_SIZE + 2, sizeof(functions)};
	struct elf_file *elf = NEW(struct elf_file);
	scoped(buffer) struct buffer input = {0};

	buffer_append_char(&input, IS_SINCE_1_20);
	buffer_append(&input, sizes, sizeof(sizes));
	buffer_append_char(&input, 2);
	memset(buffer_extend(&input, NAME_SIZE), 'f', NAME_SIZE);
	memset(buffer_extend(&input, 7), 0, 7);
	for (int i = 0; i < FUNCTION_SIZE; i++)
		buffer_append(&input, "\2\1", 2);
	buffer_append_char(&input, 0);
	buffer_append(&input, functions, sizeof(functions));
	*elf = (struct elf_file){.fd = -1, .is_64_bit = true};
	add_go_tables(reader_make(input.data, input.size), TEXT, elf);
	vector_push(&elf->segments, (Elf64_Phdr){.p_type = PT_LOAD, .p_filesz = elf->image.size});
	return elf;
}

static void line_decoding_is_limited_and_names_are_kept(void **state)
{
	scoped(elf_file) struct elf_file *elf = make_program();
	scoped(profile) struct profile *profile = profile_create();
	struct naming naming = {.profile = profile, .include_lines = true};
	void *binary = go_runtime.detect_binary(&(struct binary_info){.elf = elf});
	enum { FRAMES = 1500 };

	assert_non_null(binary);
	for (int i = 1; i <= FRAMES; i++) {
		struct frame frame = {.address = TEXT + FUNCTION_SIZE - i};

		go_runtime.describe_frame(binary, &frame, &naming);
		assert_int_equal(profile_get_string_size(profile, frame.name), 4096);
	}
	assert_in_range(naming.resolved_symbols.count, FRAMES / 4, FRAMES * 3 / 4);
	go_runtime.destroy_binary(binary);
	vector_deinit(&naming.resolved_symbols);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(line_decoding_is_limited_and_names_are_kept),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
