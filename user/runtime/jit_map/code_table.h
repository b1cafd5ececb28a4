/* Maps an address and a time to the JIT code loaded there. Not thread-safe. */
#pragma once

#include "base/intern.h"

enum { MAX_JIT_NAME_SIZE = 4096, MAX_CODE_TABLE_SIZE = 64 << 20 };

/* Both bounds are inclusive. */
struct time_span {
	uint64_t first_ns;
	uint64_t last_ns;
};

/* Applies from `offset` up to the next entry's offset. */
struct code_line {
	uint32_t offset;
	uint32_t line;
	uint32_t file; /* the offset of a string in the files */
};

struct code_description {
	uint64_t start;
	uint64_t size;
	struct time_span load_time; /* the code was loaded within this interval */
	const char *name;
	size_t name_size;
	const struct code_line *lines; /* sorted by ascending offset */
	size_t line_count;
	const char *files; /* each followed by a NUL */
	size_t files_size;
	const uint8_t *bytes; /* `size` bytes of code, or nullptr */
};

/* The strings are valid until the table changes. */
struct code_name {
	const char *function; /* nullptr or empty if unknown or ambiguous */
	const char *file;     /* nullptr if unknown */
	uint32_t line;
	bool is_listed;		 /* the table has an entry at the address */
	uint64_t valid_since_ns; /* the result holds for all later times; or UINT64_MAX */
};

/* Code bytes read from a process, and the interval in which they may have changed. */
struct code_observation {
	uint64_t address; /* the sampled address, within `bytes` */
	uint64_t start;
	const uint8_t *bytes;
	size_t size;
	struct time_span
		since; /* from the last time that the code matched its entry, to the read */
};

/* Patching a call or a constant changes a few bytes; replacing the code changes most. */
static inline bool code_is_replaced(size_t changed, size_t compared)
{
	return changed > compared / 2;
}

/* A zero-initialized table is empty. */
struct code_table {
	VECTOR(struct code_entry *) entries; /* oldest first */
	struct intern_table cells;
	VECTOR(struct code_entry *) newest_of_cell;
	uint32_t used_levels;
	size_t size;
	size_t fingerprints_size; /* not included in `size` */
};

/* Copies `code`. Above MAX_CODE_TABLE_SIZE, evicts overwritten code first, then the oldest. */
void code_table_add(struct code_table *table, const struct code_description *code);
/* Moves the newest code that starts at `from` to to->start. Does nothing if there is none. */
void code_table_move(struct code_table *table, uint64_t from, const struct code_description *to);
/* If `observation` differs from the listed code, clears that range's name and returns true. */
bool code_table_check(struct code_table *table, const struct code_observation *observation);
/* Returns the function at `address` during `span`, if it is unambiguous. */
struct code_name code_table_find(const struct code_table *table, uint64_t address,
				 struct time_span span);
void code_table_release(struct code_table *table);

static inline size_t code_table_get_memory(const struct code_table *table)
{
	return table->size + table->fingerprints_size;
}
