/*
 * What a process can make the V8 runtime read: its file and its heap. The heap starts as one valid
 * optimized function, and the input is a list of words to overwrite.
 */
#include "runtime/v8/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

constexpr uint64_t HEAP_START = 1 << 20;
constexpr size_t SLOT_WORDS = 16; /* each object has a slot of this size */
constexpr size_t SLOT_COUNT = 32;
constexpr size_t SLOT_SIZE = SLOT_WORDS * sizeof(uint64_t);
constexpr size_t MAP_COUNT = 16; /* the first slots; slot 0 is the map of all maps */
constexpr uint16_t FIRST_TYPE = 128;

enum slot : uint8_t {
	SLOT_SHARED_INFO = MAP_COUNT,
	SLOT_SCOPE,
	SLOT_NAME,
	SLOT_SOURCE,
	SLOT_SCRIPT,
	SLOT_BYTECODE,
	SLOT_POSITIONS,
	SLOT_STREAM,
	SLOT_CODE,
	SLOT_DEOPT,
	SLOT_WRAPPER,
	SLOT_LITERALS,
	SLOT_INLININGS,
};

static uint64_t heap_words[SLOT_COUNT][SLOT_WORDS];

static bool read_heap(uint32_t tid, uint64_t address, void *out, size_t size)
{
	uint64_t offset = address - HEAP_START;

	if (offset > sizeof(heap_words) || size > sizeof(heap_words) - offset)
		return false;
	memcpy(out, (const uint8_t *)heap_words + offset, size);
	return true;
}

static uint64_t get_slot_pointer(size_t slot)
{
	return HEAP_START + slot % SLOT_COUNT * SLOT_SIZE + V8_HEAP_OBJECT_TAG;
}

/* Decodes one byte as a pointer to a slot, an untagged address, a Smi, or a prefix of a raw word.
 */
static uint64_t decode_word(struct reader *input)
{
	uint8_t byte = reader_read_u8(input), value = byte % SLOT_COUNT;

	switch (byte / 64) {
	case 0:
		return (uint64_t)value << 32;
	case 1:
		return get_slot_pointer(value);
	case 2:
		return get_slot_pointer(value) - V8_HEAP_OBJECT_TAG;
	default:
		return reader_read_u64(input);
	}
}

static void set_object(size_t slot, size_t map, const uint64_t (*fields)[SLOT_WORDS - 1])
{
	heap_words[slot][0] = get_slot_pointer(map);
	memcpy(&heap_words[slot][1], fields, sizeof(*fields));
}

#define SET_OBJECT(slot, map, ...) set_object(slot, map, &(uint64_t[SLOT_WORDS - 1]){__VA_ARGS__})
#define MAP(type) (ARRAY_SIZE(string_types) + V8_TYPE_##type - V8_TYPE_SHARED_INFO)
#define POINTER(slot) get_slot_pointer(SLOT_##slot)
#define SMI(value) ((uint64_t)(value) << 32)

static void fill_heap(void)
{
	/* Strings of each representation. The other maps are in the order of enum v8_constant. */
	static const uint16_t string_types[] = {8, 0, 9, 10, 11, 13, 26};
	constexpr size_t STRING_MAP = 0;
	constexpr size_t ARRAY_MAP = MAP_COUNT - 1;

	memset(heap_words, 0, sizeof(heap_words));
	for (size_t slot = 0; slot < MAP_COUNT; slot++)
		SET_OBJECT(slot, 0,
			   SMI(slot < ARRAY_SIZE(string_types) ?
				       string_types[slot] :
				       FIRST_TYPE + slot - ARRAY_SIZE(string_types)));
	SET_OBJECT(SLOT_SHARED_INFO, MAP(SHARED_INFO), POINTER(BYTECODE), 0, POINTER(SCOPE), 0,
		   POINTER(SCRIPT), 0, SMI(1));
	SET_OBJECT(SLOT_SCOPE, MAP(SCOPE_INFO), 1 << 12, [5] = POINTER(NAME));
	SET_OBJECT(SLOT_NAME, STRING_MAP, SMI(1), 'f');
	SET_OBJECT(SLOT_SOURCE, STRING_MAP, SMI(4), 0x0a0d0a61);
	SET_OBJECT(SLOT_SCRIPT, MAP(SCRIPT), POINTER(SOURCE), POINTER(NAME));
	SET_OBJECT(SLOT_BYTECODE, MAP(BYTECODE), SMI(8), 0, POINTER(POSITIONS), [7] = 0x05050500);
	/* One row: offset 0, source position 2, in the first inlining. */
	SET_OBJECT(SLOT_POSITIONS, ARRAY_MAP, SMI(6), 0x108080808c04);
	SET_OBJECT(SLOT_STREAM, MAP(INSTRUCTION_STREAM), POINTER(CODE));
	SET_OBJECT(SLOT_CODE, MAP(CODE), POINTER(DEOPT), POINTER(POSITIONS), 0, POINTER(STREAM),
		   POINTER(STREAM) - V8_HEAP_OBJECT_TAG + 32, SMI(13), 64);
	SET_OBJECT(SLOT_DEOPT, ARRAY_MAP, SMI(12), 0, SMI(1), 0,
		   POINTER(LITERALS), [8] = POINTER(WRAPPER), POINTER(INLININGS));
	SET_OBJECT(SLOT_WRAPPER, ARRAY_MAP, POINTER(SHARED_INFO));
	SET_OBJECT(SLOT_LITERALS, ARRAY_MAP, SMI(1), POINTER(SHARED_INFO));
	SET_OBJECT(SLOT_INLININGS, ARRAY_MAP, SMI(16), 2);
}

static struct v8_layout create_layout(bool is_recent)
{
	struct v8_layout layout = {
		.version = {14, 6, 4, 8, 52, 56, 24, 8, 48, is_recent, is_recent},
		.constants = {[V8_FUNCTION_SHARED] = 32,
			      [V8_SHARED_NAME] = 24,
			      [V8_SHARED_SCRIPT] = 40,
			      [V8_SHARED_LENGTH] = 48,
			      [V8_SHARED_FLAGS] = 56,
			      [V8_BYTECODE_DATA] = 64,
			      [V8_DEOPT_INLINED_COUNT] = 1,
			      [V8_DEOPT_LITERALS] = 3,
			      [V8_DEOPT_INLINING_POSITIONS] = 8,
			      [V8_CODE_KIND_BASELINE] = 11},
	};

	for (size_t type = V8_TYPE_SHARED_INFO; type <= V8_TYPE_INSTRUCTION_STREAM; type++)
		layout.constants[type] = FIRST_TYPE + type - V8_TYPE_SHARED_INFO;
	memset(layout.bytecode_sizes, 2, sizeof(layout.bytecode_sizes));
	return layout;
}

/* Makes the accesses that the drain thread makes. */
static void check_code(const struct v8_code *code, uint64_t pc)
{
	struct v8_location location = v8_line_table_find(&code->lines, pc - code->start);

	v8_code_matches(code, pc, (struct v8_code_fingerprint){pc + 1});
	while (code->kind == V8_CODE_JAVASCRIPT) {
		const struct v8_inlining *inlining = &code->inlinings.items[location.inlining_id];

		if (location.inlining_id >= code->inlinings.count ||
		    inlining->name_index >= code->names.count)
			abort();
		if (!location.inlining_id)
			break;
		location = inlining->call_site;
	}
}

static void run_request(struct reader input, uint8_t mode)
{
	static const struct process_access access = {.read_memory = read_heap};
	struct remote_reader reader = {.access = &access};
	struct v8_heap heap = {.layout = create_layout(!(mode & 2)), .reader = &reader};
	struct v8_script_cache scripts = {};
	struct v8_request request = {POINTER(SHARED_INFO), mode & 4,
				     POINTER(STREAM) + SLOT_SIZE / 2};
	bool is_valid = !reader_get_remaining(&input) && !(mode & 6);

	fill_heap();
	while (reader_get_remaining(&input)) {
		uint8_t position = reader_read_u8(&input);

		heap_words[MAP_COUNT + position / SLOT_WORDS][position % SLOT_WORDS] =
			decode_word(&input);
	}

	struct v8_response response = v8_request_run(&request, &heap, &scripts);

	/* Otherwise the inputs would not reach the readers. */
	if (is_valid &&
	    !(response.function && response.code && response.code->inlinings.count == 2))
		abort();
	if (response.code)
		check_code(response.code, request.pc);
	v8_code_destroy(response.code);
	v8_function_destroy(response.function);
	v8_script_cache_clear(&scripts);
	v8_heap_deinit(&heap);
}

static void read_layout(struct reader input)
{
	struct buffer image = {};
	scoped(elf_file) struct elf_file *elf = nullptr;
	struct v8_layout layout;

	buffer_append(&image, input.at, reader_get_remaining(&input));
	error_destroy(elf_file_open_image(&image, &elf));
	if (elf)
		v8_layout_read(elf, &layout);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_make(data, size);
	uint8_t mode = reader_read_u8(&input);

	if (mode & 1)
		run_request(input, mode);
	else
		read_layout(input);
	return 0;
}
