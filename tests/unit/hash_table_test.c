#include "base/hash_table.h"

#include "base/scope.h"
#include "format/perfetto/id_map.h"
#include "unit.h"

struct entry {
	uint32_t key;
	uint32_t value;
};

typedef HASH_TABLE(struct entry) entry_table;

/* All keys collide in the last slot, so every probe wraps around. */
static size_t hash_entry(const struct entry *entry)
{
	return SIZE_MAX;
}

static struct entry *find_entry(const entry_table *table, uint32_t key)
{
	return hash_table_probe(table, SIZE_MAX, slot, slot->key == key);
}

static void colliding_entries_survive_growth(void **state)
{
	constexpr uint32_t key_count = 100;
	entry_table table = {};

	/* Key 0 is valid, because its value is nonzero. */
	for (uint32_t key = 0; key < key_count; key++) {
		if (!hash_table_has_capacity(&table, 1))
			hash_table_grow(&table, 1, hash_entry);
		hash_table_insert(&table, find_entry(&table, key), (struct entry){key, key + 1});
	}
	assert_int_equal(table.count, key_count);
	for (uint32_t key = 0; key < key_count; key++)
		assert_int_equal(find_entry(&table, key)->value, key + 1);
	assert_true(hash_slot_is_free(find_entry(&table, key_count)));
	hash_table_clear(&table);
	assert_int_equal(table.count, 0);
	assert_true(hash_slot_is_free(find_entry(&table, 1)));
	hash_table_deinit(&table);
}

static void id_map_counts_a_replaced_key_once(void **state)
{
	constexpr uint32_t key_count = 1000;

	for (int is_dense = 0; is_dense < 2; is_dense++) {
		scoped(id_map) struct id_map map = {.is_dense = is_dense};

		assert_int_equal(id_map_get(&map, 1), 0);
		for (uint32_t key = 0; key < key_count; key++) {
			id_map_put(&map, 2 * key, UINT32_MAX);
			id_map_put(&map, 2 * key, key + 1);
		}
		assert_int_equal(map.count, key_count);
		for (uint32_t key = 0; key < key_count; key++) {
			assert_int_equal(id_map_get(&map, 2 * key), key + 1);
			assert_int_equal(id_map_get(&map, 2 * key + 1), 0);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(colliding_entries_survive_growth),
		cmocka_unit_test(id_map_counts_a_replaced_key_once),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
