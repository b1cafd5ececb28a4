#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "runtime/jit_map/name_file.h"
#include "unit.h"

static struct code_name find_name_at(const struct jit_symbol_parser *parser, uint64_t address,
				     uint64_t time_ns)
{
	return code_table_find(&parser->table, address, (struct time_span){time_ns, time_ns});
}

static const char *get_name_or_none(struct code_name name)
{
	return name.function ?: "none";
}

static void parse_lines(struct jit_symbol_parser *parser, const char *text,
			struct time_span load_time)
{
	parser->load_time = load_time;
	assert_int_equal(perf_map_parse(parser, text, strlen(text)), strlen(text));
}

static void perf_map_line_variants_are_parsed(void **state)
{
	static const char *const lines[] = {
		"1a00 20 a b\n",
		"0x1A00 0X20 a b\r\n",
		"  1a00\t20\ta b \n",
		"\357\273\2771a00 20 a b\n",
		"# a title\n\n1a00\n1a00 20\n1a00 0 empty\n0x0000000000001a00 20 a b\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		scoped(jit_symbol_parser) struct jit_symbol_parser parser = {0};

		parse_lines(&parser, lines[i], (struct time_span){0, 1});
		assert_string_equal(get_name_or_none(find_name_at(&parser, 0x19ff, 5)), "none");
		assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1a00, 5)), "a b");
		assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1a1f, 5)), "a b");
		assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1a20, 5)), "none");
	}
}

static void v8_tiers_share_one_name(void **state)
{
	scoped(jit_symbol_parser) struct jit_symbol_parser parser = {0};

	parse_lines(&parser,
		    "10 1 JS:~get x /my app/a.js:3:9\n11 1 JS:^get x /my app/a.js:3:9\n"
		    "12 1 JS:o*'get x /my app/a.js:3:9\n13 1 LazyCompile:*get x /my app/a.js:3\n"
		    "14 1 JS:+ node:fs:7:1\n15 1 JS:add-3-liftoff\n",
		    (struct time_span){0, 1});
	for (uint64_t address = 0x10; address <= 0x13; address++) {
		struct code_name name = find_name_at(&parser, address, 5);

		assert_string_equal(get_name_or_none(name), "get x");
		assert_string_equal(name.file, "/my app/a.js");
		assert_int_equal(name.line, 0);
	}
	assert_string_equal(get_name_or_none(find_name_at(&parser, 0x14, 5)), "(anonymous)");
	assert_string_equal(get_name_or_none(find_name_at(&parser, 0x15, 5)), "add-3");
}

static void ambiguous_name_is_not_returned(void **state)
{
	scoped(jit_symbol_parser) struct jit_symbol_parser parser = {0};

	parse_lines(&parser, "1000 100000 old\n", (struct time_span){10, 20});
	parse_lines(&parser, "11f0 20 new\n", (struct time_span){30, 40});
	assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1200, 5)), "old");
	assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1200, 29)), "old");
	assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1200, 35)), "none");
	assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1200, 40)), "new");
	assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1210, 40)), "old");
}

static void put_record(struct buffer *out, uint64_t kind, uint64_t time_ns, const uint64_t *words,
		       size_t size)
{
	buffer_append(out, (uint64_t[]){kind | (size + 16) << 32, time_ns}, 16);
	buffer_append(out, words, size);
}

static void jitdump_is_parsed_in_chunks_of_any_size(void **state)
{
	scoped(buffer) struct buffer dump = {0};

	buffer_append(&dump, (uint64_t[]){0x14a695444, 40, 0, 0, 0}, 40);
	put_record(&dump, 0, 10, (uint64_t[]){0, 0x1000, 0x1000, 16, 0, 'f'}, 48);
	put_record(&dump, 77, 15, (uint64_t[]){0}, 8);
	put_record(&dump, 1, 20, (uint64_t[]){0, 0x2000, 0x1000, 0x2000, 16, 0}, 48);
	put_record(&dump, 0, 30, (uint64_t[]){0, 0x1000, 0x1000, 16, 1, 'g'}, 48);
	for (size_t step = 1; step < dump.size; step++) {
		scoped(jit_symbol_parser) struct jit_symbol_parser parser = {
			.lifetime = {0, 9999}, .monotonic_offset_ns = 1000};

		for (size_t at = 0, end = 0; end < dump.size;) {
			end = MIN(end + step, dump.size);
			at += jitdump_parse(&parser, dump.data + at, end - at);
		}
		assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1000, 1009)), "none");
		assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1000, 1029)), "f");
		assert_string_equal(get_name_or_none(find_name_at(&parser, 0x1000, 1030)), "g");
		assert_string_equal(get_name_or_none(find_name_at(&parser, 0x2000, 1020)), "f");
	}
}

static void full_table_keeps_live_code(void **state)
{
	scoped(code_table) struct code_table table = {0};
	char name[MAX_JIT_NAME_SIZE];

	memset(name, 'x', sizeof(name));
	code_table_add(&table, &(struct code_description){0x10, 1, {0, 0}, "first", 5});
	for (uint64_t i = 1; i < 2 * MAX_CODE_TABLE_SIZE / sizeof(name); i++)
		code_table_add(&table,
			       &(struct code_description){0x9000, 8, {i, i}, name, sizeof(name)});
	assert_in_range(table.size, 1, MAX_CODE_TABLE_SIZE);
	assert_string_equal(
		get_name_or_none(code_table_find(&table, 0x10, (struct time_span){1, 1})), "first");
}

static const char *write_and_find(struct name_file *file, const char *text, bool is_last,
				  uint64_t time_ns)
{
	assert_int_equal(write(file->fd, text, strlen(text)), strlen(text));
	name_file_read(file, (struct time_span){0, UINT64_MAX}, is_last);
	time_ns = time_ns ?: clock_get_time_ns();
	return get_name_or_none(name_file_find(file, 0x10, (struct time_span){time_ns, time_ns}));
}

static void unterminated_line_is_deferred(void **state)
{
	scoped(name_file) struct name_file file = {perf_map_parse, memfd_create("map", 0)};

	assert_string_equal(write_and_find(&file, "10 4 fu", false, 0), "none");
	assert_string_equal(write_and_find(&file, "ll\n10 4 last", false, 0), "full");
	assert_string_equal(write_and_find(&file, "", true, 0), "last");
}

static void a_rewritten_map_does_not_name_older_samples(void **state)
{
	scoped(name_file) struct name_file file = {perf_map_parse, memfd_create("map", 0)};
	uint64_t before_ns = clock_get_time_ns() - NS_PER_SECOND;

	assert_string_equal(write_and_find(&file, "10 4 one\n", false, before_ns), "one");

	uint64_t between_ns = clock_get_time_ns();

	lseek(file.fd, 0, SEEK_SET);
	assert_string_equal(write_and_find(&file, "10 4 another\n", false, 0), "another");
	assert_string_equal(write_and_find(&file, "", false, between_ns), "none");
	assert_string_equal(write_and_find(&file, "", false, before_ns), "one");
}

static void a_map_may_start_with_a_long_hole(void **state)
{
	scoped(name_file) struct name_file file = {perf_map_parse, memfd_create("map", 0)};

	lseek(file.fd, 9 << 20, SEEK_SET);
	assert_string_equal(write_and_find(&file, "10 4 one\n", false, 0), "none");
	assert_string_equal(write_and_find(&file, "", false, 0), "one");
}

static void a_table_keeps_patched_code_and_drops_other_code(void **state)
{
	scoped(jit_symbol_parser) struct jit_symbol_parser parser = {};
	uint8_t code[64] = {0};
	uint64_t start = (uintptr_t)code;
	struct code_observation observation = {start + 40, start + 32, code + 32, 32, {20, 30}};

	jit_symbol_parser_add_code(&parser, (struct code_description){.start = start,
								      .size = sizeof(code),
								      .name = "method",
								      .name_size = strlen("method"),
								      .bytes = code,
								      .load_time = {0, 10}});
	memset(code + 36, 1, 13);
	assert_false(code_table_check(&parser.table, &observation));
	memset(code + 32, 1, 32);
	assert_true(code_table_check(&parser.table, &observation));
	assert_false(code_table_check(&parser.table, &observation));
	assert_string_equal(get_name_or_none(find_name_at(&parser, start + 40, 19)), "method");
	assert_string_equal(get_name_or_none(find_name_at(&parser, start + 40, 25)), "none");
	assert_string_equal(get_name_or_none(find_name_at(&parser, start + 40, 30)), "");
	assert_string_equal(get_name_or_none(find_name_at(&parser, start, 30)), "method");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(perf_map_line_variants_are_parsed),
		cmocka_unit_test(v8_tiers_share_one_name),
		cmocka_unit_test(ambiguous_name_is_not_returned),
		cmocka_unit_test(jitdump_is_parsed_in_chunks_of_any_size),
		cmocka_unit_test(full_table_keeps_live_code),
		cmocka_unit_test(unterminated_line_is_deferred),
		cmocka_unit_test(a_rewritten_map_does_not_name_older_samples),
		cmocka_unit_test(a_map_may_start_with_a_long_hole),
		cmocka_unit_test(a_table_keeps_patched_code_and_drops_other_code),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
