#include "runtime/python/attributes.h"

constexpr size_t MAX_ATTRIBUTES = 128;
constexpr size_t MAX_NAME_SIZE = 16;
constexpr uint64_t WORD_SIZE = sizeof(uint64_t);

/* Offsets that are the same in all versions, without the object's prefix. */
enum { TYPE_BASIC_SIZE = 32, TYPE_DICT_OFFSET = 288, DICT_KEYS = 32, DICT_VALUES = 40 };

struct attribute_table {
	uint64_t keys;	 /* a PyDictKeysObject */
	uint64_t values; /* an array; 0 if each value follows its key */
};

struct key_entries {
	uint64_t first_key;
	uint64_t count;
	uint64_t entry_size;
};

/* Returns 0 if the read fails. */
static uint64_t read_word(struct remote_reader *remote, uint64_t address)
{
	uint64_t word;

	return remote_reader_read(remote, address, sizeof(word), &word) ? word : 0;
}

/* From 3.11 on, an instance has a dict only on demand, and otherwise uses its class's keys. */
static struct attribute_table find_attribute_table(struct remote_reader *remote,
						   const struct python_layout *layout,
						   uint64_t instance)
{
	uint64_t prefix = layout->object_prefix;
	uint64_t type =
		read_word(remote, instance + prefix + offsetof(struct python_object, type)) +
		prefix;
	uint64_t values_header_size = layout->minor >= 13 ? WORD_SIZE : 0;
	uint64_t dict_slot = instance - (prefix ? 1 : 3) * WORD_SIZE;

	if (layout->minor == 10)
		dict_slot = instance + read_word(remote, type + TYPE_DICT_OFFSET);

	uint64_t dict = read_word(remote, dict_slot);

	if (dict && dict % 2 == 0) {
		uint64_t values = read_word(remote, dict + prefix + DICT_VALUES);

		return (struct attribute_table){read_word(remote, dict + prefix + DICT_KEYS),
						values ? values + values_header_size : 0};
	}

	/* PyHeapTypeObject.ht_cached_keys */
	uint64_t keys = read_word(remote, type + (layout->minor <= 11 ? 872 :
						  layout->minor <= 14 ? 880 :
									888));

	if (layout->minor == 11)
		return (struct attribute_table){keys, read_word(remote, instance - 4 * WORD_SIZE)};
	if (layout->minor == 12)
		return (struct attribute_table){keys, dict + 1};
	return (struct attribute_table){keys, instance + read_word(remote, type + TYPE_BASIC_SIZE) +
						      values_header_size};
}

/* The entries follow a hash index. Each has a hash, unless all keys are strings; a key; a value. */
static struct key_entries locate_key_entries(struct remote_reader *remote, unsigned minor,
					     uint64_t keys)
{
	uint64_t sizes = read_word(remote, keys + WORD_SIZE);

	if (minor == 10)
		return (struct key_entries){keys + 6 * WORD_SIZE +
						    sizes * (sizes > UINT8_MAX ? 2 : 1),
					    read_word(remote, keys + 4 * WORD_SIZE), 3 * WORD_SIZE};

	uint64_t index_size = UINT64_C(1) << (sizes >> 8 & 63);
	uint64_t hash_size = sizes >> 16 & UINT8_MAX ? 0 : WORD_SIZE;

	return (struct key_entries){keys + 4 * WORD_SIZE + index_size + hash_size,
				    read_word(remote, keys + 3 * WORD_SIZE),
				    hash_size + 2 * WORD_SIZE};
}

static bool is_text_equal(struct remote_reader *remote, const struct python_layout *layout,
			  uint64_t text, const char *expected)
{
	uint64_t object = text + layout->object_prefix;
	size_t size = strlen(expected);
	char actual[MAX_NAME_SIZE];

	return size <= sizeof(actual) &&
	       read_word(remote, object + offsetof(struct python_object, length)) == size &&
	       remote_reader_read(remote, object + layout->ascii_start, size, actual) &&
	       memcmp(actual, expected, size) == 0;
}

uint64_t python_fetch_attribute(struct remote_reader *remote, const struct python_layout *layout,
				uint64_t instance, const char *name)
{
	struct attribute_table table = find_attribute_table(remote, layout, instance);
	struct key_entries entries = locate_key_entries(remote, layout->minor, table.keys);

	for (size_t i = 0; i < MIN(entries.count, MAX_ATTRIBUTES); i++) {
		uint64_t key_slot = entries.first_key + i * entries.entry_size;

		if (is_text_equal(remote, layout, read_word(remote, key_slot), name))
			return read_word(remote, table.values ? table.values + i * WORD_SIZE :
								key_slot + WORD_SIZE);
	}
	return 0;
}
