/* What a process can make the Ruby runtime read: its file, its heap and its control frames. */
#include "base/reader.h"
#include "ruby_heap.h"
#include "runtime/ruby/frame_merge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fuzz_file(struct reader input)
{
	struct buffer file = {};
	scoped(elf_file) struct elf_file *elf = nullptr;

	buffer_append(&file, input.at, reader_get_remaining(&input));
	error_destroy(elf_file_open_image(&file, &elf));
	if (elf)
		free(ruby_interpreter_find(elf, "libruby.so"));
}

/* The input is a list of words to overwrite. The checksum matches, so every reader is reached. */
static void fuzz_heap(struct reader input, const struct ruby_version *version, bool is_block)
{
	scoped(profile) struct profile *profile = profile_create();
	struct naming naming = {.profile = profile};
	bool is_unchanged = !reader_get_remaining(&input);

	fill_heap(version);
	while (reader_get_remaining(&input)) {
		uint64_t *slot = heap_words[reader_read_u8(&input) % SLOT_COUNT];
		uint8_t index = reader_read_u8(&input);

		slot[index % SLOT_WORDS] =
			index < SLOT_WORDS ? reader_read_u64(&input) :
					     get_slot_address(reader_read_u8(&input) % SLOT_COUNT);
	}

	struct ruby_code_key key = capture_key(version, is_block);
	struct interpreter_code *code = fetch_from_heap(version, &key);

	if (!code) {
		if (is_unchanged)
			abort();
		return;
	}
	for (uint64_t position = 0; position <= RUBY_NO_POSITION; position += position / 2 + 8)
		if (!code->owner.describe(&code->owner, position, &naming).name)
			abort();
	code->owner.destroy(&code->owner, &naming);
}

/* Each byte is a native frame or a control frame. */
static void fuzz_merge(struct reader input)
{
	constexpr size_t MAX_FRAMES = 64;
	static struct code_owner owners[] = {
		{.serial = 1}, {.serial = 2}, {.serial = 3}, {.serial = 4}};
	struct unwound_frame frames[MAX_FRAMES];
	uint64_t stack_pointers[MAX_FRAMES];
	struct physical_stack physical = {frames, stack_pointers, stack_pointers,
					  .status = reader_read_u8(&input) % 8};
	uint8_t flags = reader_read_u8(&input);
	struct ruby_stack stack = {.loop = {1, 0, 1},
				   .core = {1, 1, 1},
				   .placeholders = &owners[2],
				   .status = flags & 1 ? STACK_FRAME_LIMIT : STACK_COMPLETE,
				   .is_collecting_garbage = flags & 2,
				   .tag = flags >> 2};
	struct stack_expansion expansion = {};
	scoped(vector) unwound_frames result = {};

	while (reader_get_remaining(&input) && physical.count < MAX_FRAMES) {
		uint8_t byte = reader_read_u8(&input);

		if (byte & 0x80) {
			vector_push(&stack.frames,
				    (struct ruby_stack_frame){{byte & 4, &owners[3]},
							      byte & 1,
							      byte & 2,
							      {1, byte >> 4 & 3, 1}});
			continue;
		}
		stack_pointers[physical.count] = physical.count;
		frames[physical.count++] = (struct unwound_frame){byte & 3, &owners[byte / 4 % 3]};
	}
	stack_expansion_begin(&expansion, physical);
	ruby_stack_merge(&stack, &expansion);
	stack_expansion_finish(&expansion, &result);
	if (result.count > physical.count + stack.frames.count + 2)
		abort();
	stack_expansion_deinit(&expansion);
	ruby_stack_deinit(&stack);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_make(data, size);
	uint8_t mode = reader_read_u8(&input);

	if (mode % 4 == 0)
		fuzz_file(input);
	else if (mode % 4 == 1)
		fuzz_merge(input);
	else
		fuzz_heap(input,
			  ruby_version_find(ruby_releases[mode / 4 % ARRAY_SIZE(ruby_releases)]),
			  mode & 1);
	return 0;
}
