#include "runtime/jit_map/code_table.h"

#include "base/scope.h"

/*
 * Each level divides the address space into cells 8 times as large as the previous level's. An
 * entry is indexed at the first level whose cell size is at least its size, so it spans at most two
 * cells.
 */
enum { SMALLEST_CELL_BITS = 9, LEVEL_BITS = 3, LEVEL_COUNT = 9 };
enum { MAX_STEPS = 1024, INDEX_COST = 64 };
enum { FINGERPRINT_STRIDE = 4, MAX_FINGERPRINTS_SIZE = 32 << 20 };

struct code_entry {
	struct code_description code;
	struct code_entry *older[2]; /* in the cell of its start, and in the next */
	size_t order;
	size_t size;
	const uint8_t *fingerprint; /* every FINGERPRINT_STRIDE-th byte of the code */
	size_t fingerprint_size;
	struct code_line lines[]; /* followed by the name, the files and the fingerprint */
};

/* Iterates over the entries that cover `address`: by level, and newest first within a level. */
struct search {
	const struct code_table *table;
	uint64_t address;
	uint32_t remaining_levels;
	unsigned level;
	const struct code_entry *next;
	unsigned steps;
};

static uint64_t get_cell(uint64_t address, unsigned level)
{
	return (address >> (SMALLEST_CELL_BITS + level * LEVEL_BITS)) * LEVEL_COUNT + level;
}

static const struct code_entry *find_next_entry(struct search *search)
{
	while (search->steps++ < MAX_STEPS && (search->next || search->remaining_levels)) {
		const struct code_entry *entry = search->next;

		if (!entry)
			search->level = __builtin_ctz(search->remaining_levels);

		uint64_t cell = get_cell(search->address, search->level);

		if (entry) {
			search->next =
				entry->older[cell != get_cell(entry->code.start, search->level)];
			if (search->address - entry->code.start < entry->code.size)
				return entry;
			continue;
		}

		uint32_t id = intern_find(&search->table->cells, &cell, sizeof(cell));

		search->remaining_levels &= search->remaining_levels - 1;
		search->next = id ? search->table->newest_of_cell.items[id] : nullptr;
	}
	return nullptr;
}

/* Returns the newest entry at `address` that was certainly loaded by `time_ns`. */
static const struct code_entry *find_loaded_entry(const struct code_table *table, uint64_t address,
						  uint64_t time_ns)
{
	struct search search = {table, address, table->used_levels};
	const struct code_entry *best = nullptr;

	for (const struct code_entry *entry; (entry = find_next_entry(&search));) {
		if (entry->code.load_time.last_ns > time_ns)
			continue;
		if (!best || entry->order > best->order)
			best = entry;
		search.next = nullptr;
	}
	return best;
}

static void index_entry(struct code_table *table, struct code_entry *entry)
{
	uint64_t start = entry->code.start;
	unsigned level = 0;

	while (get_cell(entry->code.size - 1, level) != level)
		level++;

	uint64_t cells[] = {get_cell(start, level), get_cell(start + entry->code.size - 1, level)};

	for (size_t i = 0; i < (cells[0] == cells[1] ? 1 : 2); i++) {
		struct code_entry **newest =
			vector_get_or_extend(&table->newest_of_cell,
					     intern_add(&table->cells, &cells[i], sizeof(*cells)));

		entry->older[i] = *newest;
		*newest = entry;
	}
	entry->order = table->entries.count;
	vector_push(&table->entries, entry);
	table->used_levels |= 1U << level;
	table->size += entry->size;
	table->fingerprints_size += entry->fingerprint_size;
}

static void evict_half(struct code_table *table)
{
	scoped(vector) VECTOR(size_t) kept = {0};
	struct code_table smaller = {0};
	size_t size = 0;

	for (size_t i = table->entries.count; i-- && size < MAX_CODE_TABLE_SIZE / 2;) {
		const struct code_entry *entry = table->entries.items[i];

		if (find_loaded_entry(table, entry->code.start, UINT64_MAX) == entry) {
			vector_push(&kept, i);
			size += entry->size;
		}
	}
	while (kept.count--)
		index_entry(&smaller, TAKE(table->entries.items[kept.items[kept.count]]));
	code_table_release(table);
	*table = smaller;
}

void code_table_add(struct code_table *table, const struct code_description *code)
{
	if (!code->size || code->size > UINT32_MAX || code->start + code->size < code->start ||
	    !code->name_size)
		return;

	size_t lines_size = code->line_count * sizeof(*code->lines);
	size_t name_size = MIN(code->name_size, MAX_JIT_NAME_SIZE);
	size_t size = sizeof(struct code_entry) + lines_size + name_size + 1 + code->files_size;
	size_t fingerprint_size = code->bytes && table->fingerprints_size < MAX_FINGERPRINTS_SIZE ?
					  howmany(code->size, FINGERPRINT_STRIDE) :
					  0;
	struct code_entry *entry = alloc_zeroed(1, size + fingerprint_size);
	uint8_t *fingerprint = (uint8_t *)entry + size;
	char *name = (char *)entry->lines + lines_size;

	entry->size = size + INDEX_COST;
	entry->code = *code;
	entry->code.name = memcpy(name, code->name, name_size);
	entry->code.name_size = name_size;
	entry->code.bytes = nullptr;
	entry->fingerprint = fingerprint;
	entry->fingerprint_size = fingerprint_size;
	for (size_t i = 0; i < fingerprint_size; i++)
		fingerprint[i] = code->bytes[i * FINGERPRINT_STRIDE];
	if (code->line_count) {
		entry->code.lines = memcpy(entry->lines, code->lines, lines_size);
		entry->code.files = memcpy(name + name_size + 1, code->files, code->files_size);
	}
	index_entry(table, entry);
	if (table->size > MAX_CODE_TABLE_SIZE)
		evict_half(table);
}

void code_table_move(struct code_table *table, uint64_t from, const struct code_description *to)
{
	const struct code_entry *entry = find_loaded_entry(table, from, UINT64_MAX);

	if (!entry || entry->code.start != from)
		return;

	struct code_description moved = entry->code;

	moved.start = to->start;
	moved.size = to->size;
	moved.load_time = to->load_time;
	/* Copying a large table of lines for each small record would not be linear in the file. */
	if (entry->size > 4 * (size_t)MAX_JIT_NAME_SIZE)
		moved.line_count = moved.files_size = 0;
	code_table_add(table, &moved);
}

bool code_table_check(struct code_table *table, const struct code_observation *observation)
{
	const struct code_entry *entry = find_loaded_entry(table, observation->address, UINT64_MAX);
	size_t compared = 0;
	size_t changed = 0;

	if (!entry || entry->code.load_time.last_ns > observation->since.last_ns)
		return false;
	for (size_t i = 0; i < observation->size; i++) {
		uint64_t offset = observation->start + i - entry->code.start;

		if (offset % FINGERPRINT_STRIDE ||
		    offset / FINGERPRINT_STRIDE >= entry->fingerprint_size)
			continue;
		compared++;
		changed += observation->bytes[i] != entry->fingerprint[offset / FINGERPRINT_STRIDE];
	}
	if (!code_is_replaced(changed, compared))
		return false;

	uint64_t start = MAX(observation->start, entry->code.start);
	uint64_t end =
		MIN(observation->start + observation->size, entry->code.start + entry->code.size);

	code_table_add(table,
		       &(struct code_description){start, end - start, observation->since, "", 1});
	return true;
}

static struct code_name resolve_name(const struct code_description *code, uint64_t address)
{
	struct code_name name = {.function = code->name, .is_listed = true};
	size_t low = 0;
	size_t high = code->line_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (code->lines[middle].offset <= address - code->start)
			low = middle + 1;
		else
			high = middle;
	}
	if (code->line_count) {
		const struct code_line *line = &code->lines[low ? low - 1 : 0];

		name.file = code->files + line->file;
		name.line = line->line;
	}
	return name;
}

struct code_name code_table_find(const struct code_table *table, uint64_t address,
				 struct time_span span)
{
	const struct code_entry *loaded = find_loaded_entry(table, address, span.first_ns);
	const struct code_entry *found = loaded;
	const struct code_entry *first_future_entry = nullptr;
	struct search search = {table, address, table->used_levels};
	struct code_name name = {.valid_since_ns = UINT64_MAX};
	bool is_newest = true;

	for (const struct code_entry *entry; (entry = find_next_entry(&search));) {
		if (loaded && entry->order <= loaded->order) {
			search.next = nullptr;
			continue;
		}
		is_newest = false;
		if (entry->code.load_time.first_ns > span.last_ns) {
			if (!first_future_entry || entry->order < first_future_entry->order)
				first_future_entry = entry;
		} else if (!found) {
			found = entry;
		} else if (strcmp(found->code.name, entry->code.name) != 0) {
			name.is_listed = true;
			return name;
		}
	}
	name.is_listed = found || first_future_entry;
	/*
	 * A JIT may run code before listing it. Only a timestamp proves that it was not yet loaded.
	 */
	if (!found && first_future_entry &&
	    first_future_entry->code.load_time.first_ns !=
		    first_future_entry->code.load_time.last_ns)
		found = first_future_entry;
	if (!found || search.steps > MAX_STEPS)
		return name;
	name = resolve_name(&found->code, address);
	name.valid_since_ns = is_newest ? found->code.load_time.last_ns : UINT64_MAX;
	return name;
}

void code_table_release(struct code_table *table)
{
	vector_for_each(entry, &table->entries)
		free(*entry);
	free(table->entries.items);
	free(table->newest_of_cell.items);
	intern_table_release(&table->cells);
	*table = (struct code_table){0};
}
