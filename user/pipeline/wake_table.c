#include "pipeline/wake_table.h"

#include "base/clock.h"

/* A woken thread records its wait only when it gets a CPU. */
constexpr uint64_t WAKE_TIMEOUT_NS = 60 * NS_PER_SECOND;

struct wake_entry *wake_table_add(struct wake_table *table, struct waker_reference key)
{
	struct wake_entry *entry = NEW(struct wake_entry);

	while (table->entries && table->entries->key.record_ns + WAKE_TIMEOUT_NS < key.record_ns)
		wake_table_remove(table, table->entries);
	entry->key = key;
	HASH_ADD(hh, table->entries, key, sizeof(key), entry);
	return entry;
}

struct wake_entry *wake_table_find(const struct wake_table *table, struct waker_reference key)
{
	struct wake_entry *entry;

	HASH_FIND(hh, table->entries, &key, sizeof(key), entry);
	return entry;
}

void wake_table_remove(struct wake_table *table, struct wake_entry *entry)
{
	if (!entry)
		return;
	HASH_DEL(table->entries, entry);
	free(entry);
}

void wake_table_deinit(struct wake_table *table)
{
	while (table->entries)
		wake_table_remove(table, table->entries);
}
