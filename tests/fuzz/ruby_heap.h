/* A synthetic Ruby heap with one method, Shop.checkout, for the unit test and the fuzzer. */
#pragma once

#include "runtime/ruby/code.h"

constexpr uint64_t HEAP_START = 1 << 20;
constexpr size_t SLOT_WORDS = 128; /* each object has a slot of this size */
constexpr uint64_t INSTRUCTION_COUNT = 200;
constexpr uint64_t METHOD_ID = 'm';
constexpr uint64_t CLASS_NAME_ID = 1;
constexpr uint64_t ATTACHED_ID = 2;

enum slot : uint8_t {
	SLOT_ISEQ,
	SLOT_BODY,
	SLOT_METHOD,
	SLOT_DEFINITION,
	SLOT_LINES,
	SLOT_LINE_INDEX,
	SLOT_LABEL,
	SLOT_METHOD_NAME,
	SLOT_PATH,
	SLOT_CLASS_NAME,
	SLOT_PLUS,
	SLOT_LESS,
	SLOT_CLASS_NAME_KEY,
	SLOT_ATTACHED_KEY,
	SLOT_SINGLETON,
	SLOT_SINGLETON_FIELDS,
	SLOT_CLASS,
	SLOT_CLASS_FIELDS,
	SLOT_VM,
	SLOT_SHAPES,
	SLOT_VARIABLES,
	SLOT_SYMBOL_TABLE,
	SLOT_SYMBOL_CHUNK,
	SLOT_SYMBOL_ITEMS,
	SLOT_MORE_SYMBOL_ITEMS,
	SLOT_COUNT,
};

static const char *const ruby_releases[] = {"3.1.0", "3.2.0", "3.3.0", "3.4.0", "4.0.0"};
static uint64_t heap_words[SLOT_COUNT][SLOT_WORDS];

static inline uint64_t get_slot_address(size_t slot)
{
	return HEAP_START + slot * sizeof(*heap_words);
}

static inline bool read_heap(uint32_t tid, uint64_t address, void *out, size_t size)
{
	bool is_inside = address >= HEAP_START && size <= sizeof(heap_words) &&
			 address - HEAP_START <= sizeof(heap_words) - size;

	if (is_inside)
		memcpy(out, (const char *)heap_words + (address - HEAP_START), size);
	return is_inside;
}

static const struct process_access heap_access = {.read_memory = read_heap};

#define ADDRESS(slot) get_slot_address(SLOT_##slot)
#define SET_WORDS(slot, ...) \
	memcpy(heap_words[slot], (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static inline void set_string(enum slot slot, const char *text)
{
	SET_WORDS(slot, RUBY_TYPE_STRING | RUBY_STRING_IS_NOT_EMBEDDED, 0, strlen(text),
		  get_slot_address(slot) + 64);
	memcpy(&heap_words[slot][8], text, strlen(text) + 1);
}

/* Creates a class with one field. The next slot holds its instance variables. */
static inline void set_class(const struct ruby_version *version, enum slot slot, uint64_t id,
			     uint64_t value)
{
	const struct ruby_layout *layout = &version->layout;
	const struct ruby_field_path *path =
		id == ATTACHED_ID ? &layout->attached_object : &layout->class_name;
	uint64_t fields = get_slot_address(slot + 1);

	/* The index of its shape equals `id`. */
	heap_words[slot][0] =
		RUBY_TYPE_CLASS | (uint64_t)(id == ATTACHED_ID) << layout->singleton_bit | id << 32;
	heap_words[slot][path->offsets[0] / 8] =
		version->class_storage == RUBY_CLASS_HAS_FIELDS ? value : fields;
	SET_WORDS(slot + 1, value, fields, [5] = 1, fields + 64, [9] = id, value);
}

static inline void fill_symbol_table(void)
{
	static const struct {
		uint64_t id;
		enum slot slot;
		const char *text;
	} symbols[] = {{'+', SLOT_PLUS, "+"},
		       {'<', SLOT_LESS, "<"},
		       {METHOD_ID, SLOT_METHOD_NAME, "checkout"},
		       {CLASS_NAME_ID, SLOT_CLASS_NAME_KEY, "__classpath__"},
		       {ATTACHED_ID, SLOT_ATTACHED_KEY, "__attached__"}};

	SET_WORDS(SLOT_VARIABLES, [4] = 5000, 1, ADDRESS(SYMBOL_TABLE));
	SET_WORDS(SLOT_SYMBOL_TABLE, RUBY_TYPE_ARRAY | RUBY_ARRAY_IS_EMBEDDED | 1 << 15, 0,
		  ADDRESS(SYMBOL_CHUNK));
	SET_WORDS(SLOT_SYMBOL_CHUNK, RUBY_TYPE_ARRAY, 0, 2 * SLOT_WORDS, 0, ADDRESS(SYMBOL_ITEMS));
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		size_t index = 2 * symbols[i].id;

		set_string(symbols[i].slot, symbols[i].text);
		heap_words[SLOT_SYMBOL_ITEMS + index / SLOT_WORDS][index % SLOT_WORDS] =
			get_slot_address(symbols[i].slot);
	}
}

/* Lines 10, 11, 12 and 13 start at positions 0, 9, 54 and 120. */
static inline void fill_iseq(const struct ruby_version *version)
{
	constexpr uint64_t NINE_ONES = 0x0102040810204081;
	uint64_t *body = heap_words[SLOT_BODY], *table = &body[version->body_line_table / 8];

	SET_WORDS(SLOT_ISEQ, RUBY_TYPE_ISEQ, 0, ADDRESS(BODY));
	SET_WORDS(SLOT_BODY, INSTRUCTION_COUNT << 32, [8] = ADDRESS(PATH), ADDRESS(METHOD_NAME),
		  ADDRESS(LABEL));
	body[version->layout.body_local_iseq / 8] = ADDRESS(ISEQ);
	memcpy(table, (uint64_t[]){ADDRESS(LINES), 0, 4, ADDRESS(LINE_INDEX)}, 4 * sizeof(*table));
	memcpy(heap_words[SLOT_LINES], (uint32_t[4][3]){{10}, {11}, {12}, {13}},
	       sizeof(uint32_t[4][3]));
	SET_WORDS(SLOT_LINE_INDEX, NINE_ONES, 2 * NINE_ONES, 2 * NINE_ONES, 2 * NINE_ONES,
		  2 * NINE_ONES, 2 * NINE_ONES, 2, 1, 1, 1 << 2);
	set_string(SLOT_LABEL, "block in checkout");
	set_string(SLOT_PATH, "/app/shop.rb");
}

static inline void fill_heap(const struct ruby_version *version)
{
	memset(heap_words, 0, sizeof(heap_words));
	fill_symbol_table();
	fill_iseq(version);
	SET_WORDS(SLOT_METHOD, RUBY_TYPE_METHOD_ENTRY, 0, ADDRESS(DEFINITION), 0,
		  ADDRESS(SINGLETON));
	SET_WORDS(SLOT_DEFINITION, RUBY_METHOD_TYPE_ISEQ, ADDRESS(ISEQ), [4] = METHOD_ID);
	set_string(SLOT_CLASS_NAME, "Shop");
	set_class(version, SLOT_SINGLETON, ATTACHED_ID, ADDRESS(CLASS));
	set_class(version, SLOT_CLASS, CLASS_NAME_ID, ADDRESS(CLASS_NAME));
	SET_WORDS(SLOT_VM, [47] = ADDRESS(SHAPES), ADDRESS(SHAPES));
	SET_WORDS(SLOT_SHAPES, [5] = CLASS_NAME_ID, 1, 1, [9] = ATTACHED_ID, 1, 1);
}

/* Returns the key that BPF would capture now, for the block or else for a C function. */
static inline struct ruby_code_key capture_key(const struct ruby_version *version, bool is_block)
{
	struct remote_reader remote = {.access = &heap_access};
	struct ruby_globals globals = {.version = version};
	struct ruby_code_key key = {is_block ? ADDRESS(ISEQ) : 0, ADDRESS(METHOD),
				    .has_method_name = !is_block};
	struct ruby_heap heap;

	ruby_heap_init(&heap, &remote, &globals);
	memcpy(&heap.objects.method, heap_words[SLOT_METHOD], sizeof(heap.objects.method));
	key.checksum = ruby_compute_checksum(&heap.reader, key.iseq, key.method);
	return key;
}

static inline struct interpreter_code *fetch_from_heap(const struct ruby_version *version,
						       const struct ruby_code_key *key)
{
	struct remote_reader remote = {.access = &heap_access};
	struct ruby_globals globals = {.version = version, .vm = ADDRESS(VM)};
	struct ruby_heap heap;

	ruby_heap_init(&heap, &remote, &globals);
	globals.symbol_table = ruby_heap_find_symbol_table(
		&heap, (struct ruby_range){ADDRESS(VARIABLES), sizeof(*heap_words)});
	return ruby_cache_type.fetch_code(&remote, &globals, key);
}
