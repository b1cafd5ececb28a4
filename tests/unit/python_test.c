/* Tests CPython support with synthetic code objects, and stacks that no test program produces. */
#include "abi/python_layout.h"
#include "runtime/python/code_cache.h"
#include "runtime/python/frame_merge.h"
#include "unit.h"

enum { CODE_TYPE = 0x7000, ANY_VERSION = 12, STACK = 0x1000, LOOP = 0x500 };

struct fake_text {
	struct python_object object;
	char rest[64];
};

struct fake_code {
	struct remote_reader reader;
	struct python_settings settings;
	struct python_code_key key;
	union {
		struct python_object object;
		uint8_t bytes[PYTHON_CODE_HEAD_SIZE];
	} head;
	struct fake_text name, file, lines;
	struct reader parts[PYTHON_PARTS];
};

static void set_text(const struct python_layout *layout, struct fake_text *out, const char *text)
{
	out->object.length = strlen(text);
	out->object.state = PYTHON_TEXT_IS_COMPACT | PYTHON_TEXT_IS_ASCII | PYTHON_TEXT_WIDTH_UNIT;
	memcpy((char *)out + layout->ascii_start, text, strlen(text) + 1);
}

static void init_fake_code(unsigned minor, struct fake_code *code)
{
	const struct python_layout *layout = python_get_layout(minor);
	const uint8_t offsets[] = {layout->code_name, layout->code_file, layout->code_lines};
	struct fake_text *parts[] = {&code->name, &code->file, &code->lines};

	*code = (struct fake_code){
		.reader = {&live_process_access, getpid(), getpid()},
		.settings = {.code_type = CODE_TYPE, .layout = *layout},
		.head.object = {.references = 1, .type = CODE_TYPE},
		.parts = {reader_make(&code->head, sizeof(code->head))},
	};
	set_text(layout, &code->name, "first");
	code->lines.object.length = 8;
	set_text(layout, &code->file, "a.py");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		memcpy(code->head.bytes + offsets[i], &parts[i], sizeof(uint64_t));
		code->parts[PYTHON_NAME + i] = reader_make(
			parts[i], python_get_part_size(layout, PYTHON_NAME + i, &parts[i]->object));
	}
	code->key = (struct python_code_key){(uintptr_t)&code->head,
					     python_code_compute_checksum(layout, code->parts)};
}

static bool is_fetched(struct fake_code *fake)
{
	struct python_code *code = python_fetch_code(&fake->reader, &fake->settings, &fake->key);
	bool found = code;

	python_code_destroy(code);
	return found;
}

static void freed_code_is_not_read(void **state)
{
	struct fake_code code;

	init_fake_code(ANY_VERSION, &code);
	assert_true(is_fetched(&code));
	code.head.object.references = 0;
	assert_false(is_fetched(&code));
	code.head.object.references = 0x7f0000001000; /* the next free block */
	assert_false(is_fetched(&code));
}

static void other_code_at_the_same_addresses_is_not_read(void **state)
{
	for (unsigned minor = OLDEST_PYTHON; minor <= NEWEST_PYTHON; minor++) {
		const struct python_layout *layout = python_get_layout(minor);
		struct fake_code code;

		init_fake_code(minor, &code);
		assert_true(is_fetched(&code));
		if (layout->code_version)
			code.head.bytes[layout->code_version]++;
		set_text(layout, &code.name, "other");
		assert_false(is_fetched(&code));
	}
}

static void other_lines_at_the_same_addresses_are_not_read(void **state)
{
	for (unsigned minor = 10; minor <= 11; minor++) {
		struct fake_code code;

		init_fake_code(minor, &code);
		assert_true(is_fetched(&code));
		code.lines.object.state++; /* the first byte of a bytes object's content */
		assert_false(is_fetched(&code));
	}
}

static void oversized_name_is_not_read(void **state)
{
	struct fake_code code;

	init_fake_code(ANY_VERSION, &code);
	code.name.object.length = UINT64_C(1) << 40;
	assert_false(is_fetched(&code));
	assert_true(code.reader.bytes_read < 4096);
}

struct counting_host {
	struct runtime_host host;
	size_t retired;
};

static void count_retired(struct runtime_host *host, struct code_owner *owner)
{
	container_of(host, struct counting_host, host)->retired++;
	owner->destroy(owner, nullptr);
}

static void cache_eviction_makes_bpf_copy_again(void **state)
{
	enum { CODES = 200000 };
	struct counting_host host = {{.retire = count_retired}};
	struct process_settings settings = {.python.layout = *python_get_layout(ANY_VERSION)};
	struct runtime_process process = {&host.host, &(struct live_process){0}, &settings};
	struct interpreter_cache *cache = python_cache_create(&process);
	struct fake_code code;

	init_fake_code(ANY_VERSION, &code);
	for (code.key.check = 0; code.key.check < CODES; code.key.check++) {
		python_cache_trim(cache, &settings.python);
		python_cache_add(cache, &settings.python.layout, &code.key, code.parts);
	}
	assert_true(host.retired > CODES / 2);
	assert_true(settings.python.epoch > 0);
	interpreter_cache_destroy(cache);
	assert_int_equal(host.retired, CODES);
}

static struct code_owner interpreter_file = {.serial = 1}, other_file = {.serial = 2};

/* In a list of native frames, marks one in other_file. */
constexpr uint64_t FOREIGN = 1 << 20;

#define FRAMES(...) ((const uint64_t[]){__VA_ARGS__, 0})

/*
 * `native` and `expected` are addresses, and end with 0. Each native frame has 32 bytes of stack.
 * The Python frames have the addresses 1 to `python_count`, and form one segment.
 */
struct merge_case {
	unsigned minor; /* 0 for the newest */
	enum python_list_source source;
	bool has_tail_calls;
	enum stack_status status;
	uint64_t anchor;
	size_t python_count; /* 0 for 1 */
	const uint64_t *native;
	const uint64_t *expected;
};

static void assert_merged(struct merge_case test)
{
	scoped(python_stack) struct python_stack stack = {
		.layout = python_get_layout(test.minor ?: NEWEST_PYTHON),
		.loop = {interpreter_file.serial, LOOP, 60000, test.has_tail_calls},
		.interpreted.status = test.status,
		.cframe = STACK,
	};
	struct unwound_frame frames[8];
	uint64_t stack_pointers[8], words[12] = {};
	struct physical_stack physical = {.frames = frames, .stack_pointers = stack_pointers};
	struct stack_window window = {STACK, sizeof(words), (const uint8_t *)words};
	struct stack_expansion expansion = {};
	scoped(vector) unwound_frames merged = {};

	/* Before 3.12, the first and the third native frame have a cframe. */
	words[stack.layout->cframe_previous / 8] = STACK + 64;
	for (size_t i = 0; test.native[i]; i++, physical.count++) {
		stack_pointers[i] = STACK + 32 * i;
		frames[i].address = test.native[i] & ~FOREIGN;
		frames[i].owner = test.native[i] & FOREIGN ? &other_file : &interpreter_file;
	}
	for (size_t i = 1; i <= (test.python_count ?: 1); i++)
		vector_push(&stack.interpreted.frames, (struct unwound_frame){i});
	interpreter_stack_end_segment(&stack.interpreted, test.anchor);
	stack_expansion_begin(&expansion, physical);
	python_merge_frames(&stack, test.source,
			    &(struct unwind_input){.windows = &window, .window_count = 1},
			    &expansion);
	stack_expansion_finish(&expansion, &merged);
	stack_expansion_deinit(&expansion);
	vector_for_each(frame, &merged)
		assert_int_equal(frame->address | (frame->owner == &other_file ? FOREIGN : 0),
				 *test.expected++);
	assert_int_equal(*test.expected, 0);
}

static void tail_called_handler_is_merged_with_loop(void **state)
{
	assert_merged((struct merge_case){.has_tail_calls = true,
					  .anchor = STACK + 64,
					  .native = FRAMES(10, 20, LOOP, 30),
					  .expected = FRAMES(10, 1, 30)});
	assert_merged((struct merge_case){.anchor = STACK + 64,
					  .native = FRAMES(10, 20, LOOP, 30),
					  .expected = FRAMES(10, 20, 1, 30)});
}

static void cold_part_is_matched_by_anchor(void **state)
{
	assert_merged((struct merge_case){.anchor = STACK + 32,
					  .native = FRAMES(10, 20, LOOP, 30),
					  .expected = FRAMES(10, 1, LOOP, 30)});
}

static void stale_frames_in_the_prologue_are_dropped(void **state)
{
	assert_merged((struct merge_case){.status = STACK_FRAME_LIMIT,
					  .native = FRAMES(LOOP + 80, 30),
					  .expected = FRAMES(LOOP + 80, 30)});
	assert_merged((struct merge_case){.status = STACK_FRAME_LIMIT,
					  .native = FRAMES(LOOP + 8000, 30),
					  .expected = FRAMES(1)});
}

/* The loop at the leaf has linked its cframe and frame 1, which is not yet marked as an entry. */
static void new_frame_is_not_merged_into_caller_segment(void **state)
{
	const uint64_t *native = FRAMES(LOOP + 80, 20, LOOP + 8000, 30);

	assert_merged((struct merge_case){
		.minor = 11, .python_count = 2, .native = native, .expected = native});
}

static void frames_of_another_interpreter_need_their_anchor(void **state)
{
	const uint64_t *native = FRAMES(10, LOOP + 8000, 30);

	assert_merged((struct merge_case){.source = PYTHON_OTHER_INTERPRETER,
					  .anchor = STACK + 32,
					  .native = native,
					  .expected = FRAMES(10, 1, 30)});
	assert_merged((struct merge_case){.source = PYTHON_OTHER_INTERPRETER,
					  .anchor = STACK + 4096,
					  .native = native,
					  .expected = native});
	assert_merged((struct merge_case){
		.source = PYTHON_OTHER_INTERPRETER, .native = native, .expected = native});
}

static void callers_of_a_prologue_must_start_at_the_next_loop(void **state)
{
	const uint64_t *native = FRAMES(LOOP + 80, LOOP + 8000, LOOP + 8000, 30);

	assert_merged((struct merge_case){.source = PYTHON_CALLER_OF_LEAF,
					  .anchor = STACK + 32,
					  .native = native,
					  .expected = FRAMES(LOOP + 80, 1, LOOP + 8000, 30)});
	assert_merged((struct merge_case){.source = PYTHON_CALLER_OF_LEAF,
					  .anchor = STACK + 64,
					  .native = native,
					  .expected = native});
}

static void loop_address_in_other_file_is_not_matched(void **state)
{
	assert_merged((struct merge_case){.native = FRAMES(FOREIGN + LOOP + 8000, LOOP + 8000, 30),
					  .expected = FRAMES(FOREIGN + LOOP + 8000, 1, 30)});
}

static void prologue_address_in_other_file_keeps_python_frames(void **state)
{
	assert_merged((struct merge_case){.status = STACK_FRAME_LIMIT,
					  .anchor = STACK + 32,
					  .native = FRAMES(FOREIGN + LOOP + 80, LOOP + 8000, 30),
					  .expected = FRAMES(FOREIGN + LOOP + 80, 1)});
}

static void frame_of_other_file_containing_anchor_is_kept(void **state)
{
	assert_merged((struct merge_case){.anchor = STACK + 32,
					  .native = FRAMES(10, FOREIGN + 20, 30),
					  .expected = FRAMES(10, FOREIGN + 20, 1, 30)});
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(freed_code_is_not_read),
		cmocka_unit_test(other_code_at_the_same_addresses_is_not_read),
		cmocka_unit_test(other_lines_at_the_same_addresses_are_not_read),
		cmocka_unit_test(frames_of_another_interpreter_need_their_anchor),
		cmocka_unit_test(callers_of_a_prologue_must_start_at_the_next_loop),
		cmocka_unit_test(oversized_name_is_not_read),
		cmocka_unit_test(cache_eviction_makes_bpf_copy_again),
		cmocka_unit_test(tail_called_handler_is_merged_with_loop),
		cmocka_unit_test(cold_part_is_matched_by_anchor),
		cmocka_unit_test(stale_frames_in_the_prologue_are_dropped),
		cmocka_unit_test(new_frame_is_not_merged_into_caller_segment),
		cmocka_unit_test(loop_address_in_other_file_is_not_matched),
		cmocka_unit_test(prologue_address_in_other_file_keeps_python_frames),
		cmocka_unit_test(frame_of_other_file_containing_anchor_is_kept),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
