#include "source/perf_data/kallsyms.h"

#include <sys/mman.h>
#include <sys/stat.h>

constexpr size_t MAX_TABLE_SIZE = 256 << 20;
constexpr size_t READ_SIZE = 1 << 20;

void kallsyms_load(struct kallsyms *table, int fd)
{
	scoped(fd) int owned = fd;
	struct stat status;
	ssize_t size;

	if (owned < 0 || fstat(owned, &status))
		return;
	/* perf never rewrites a file of its cache. Those of /proc have no size. */
	if (status.st_size) {
		void *text = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, owned, 0);

		if (text != MAP_FAILED)
			*table = (struct kallsyms){.text = text, .size = status.st_size};
		return;
	}
	while (table->copy.size < MAX_TABLE_SIZE &&
	       (size = read(owned, buffer_reserve(&table->copy, READ_SIZE), READ_SIZE)) > 0)
		table->copy.size += size;
	table->text = (const uint8_t *)table->copy.data;
	table->size = table->copy.size;
}

void kallsyms_deinit(struct kallsyms *table)
{
	if (table->size && !table->copy.data)
		munmap((void *)table->text, table->size);
	buffer_release(&table->copy);
	vector_deinit(&table->module_entries);
	*table = (struct kallsyms){};
}

static size_t find_line_start(const struct kallsyms *table, size_t offset)
{
	const uint8_t *newline = memrchr(table->text, '\n', offset);

	return newline ? newline + 1 - table->text : 0;
}

/* Parses the line at `*offset`, and advances that to the next line. */
static struct kallsyms_entry read_entry(const struct kallsyms *table, size_t *offset)
{
	const uint8_t *cursor = table->text + *offset;
	const uint8_t *end =
		memchr(cursor, '\n', table->size - *offset) ?: table->text + table->size;
	const uint8_t *tab = memchr(cursor, '\t', end - cursor) ?: end;
	struct kallsyms_entry entry = {.module = {tab + (tab < end), end}};

	for (; cursor < tab && *cursor != ' '; cursor++)
		entry.address = entry.address << 4 | ((*cursor & 15) + (*cursor > '9' ? 9 : 0));
	entry.name = (struct reader){cursor + MIN(tab - cursor, (ptrdiff_t)strlen(" T ")), tab};
	*offset = MIN((size_t)(end + 1 - table->text), table->size);
	return entry;
}

/* Returns the offset of the first line that is a module's, or has an address above `address`. */
static size_t find_first_above(const struct kallsyms *table, uint64_t address)
{
	size_t low = 0, high = table->size;

	while (low < high) {
		size_t start = find_line_start(table, (low + high) / 2), next = start;
		struct kallsyms_entry entry = read_entry(table, &next);

		if (entry.address <= address && !reader_get_remaining(&entry.module))
			low = next;
		else
			high = start;
	}
	return low;
}

uint64_t kallsyms_find_address(const struct kallsyms *table, const char *name)
{
	scoped(memory) char *pattern = alloc_printf(" %s\n", name);
	const uint8_t *found =
		table->size ? memmem(table->text, table->size, pattern, strlen(pattern)) : nullptr;

	return found ? read_entry(table, &(size_t){find_line_start(table, found - table->text)})
			       .address :
		       0;
}

bool kallsyms_find_in_image(const struct kallsyms *table, uint64_t address,
			    struct kallsyms_entry *out, uint64_t *size)
{
	size_t next = find_first_above(table, address);

	if (!next || next == table->size)
		return false;

	size_t offset = find_line_start(table, next - 1);
	struct kallsyms_entry following = read_entry(table, &next);

	*out = read_entry(table, &(size_t){offset});
	while (offset) {
		offset = find_line_start(table, offset - 1);

		struct kallsyms_entry alias = read_entry(table, &(size_t){offset});

		if (alias.address != out->address)
			break;
		*out = alias;
	}
	*size = following.address - out->address;
	return !reader_get_remaining(&following.module);
}

static int compare_entries(const void *left_item, const void *right_item)
{
	const struct kallsyms_entry *left = left_item, *right = right_item;

	/* The first name in the file sorts last, which is where the search ends. */
	return COMPARE(left->address, right->address) ?: COMPARE(right->name.at, left->name.at);
}

bool kallsyms_find_in_module(struct kallsyms *table, const char *module, uint64_t address,
			     struct kallsyms_entry *out)
{
	if (!table->has_module_index) {
		for (size_t offset = find_first_above(table, UINT64_MAX); offset < table->size;)
			vector_push(&table->module_entries, read_entry(table, &offset));
		vector_sort(&table->module_entries, compare_entries);
		table->has_module_index = true;
	}

	size_t low = 0, high = table->module_entries.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (table->module_entries.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;
	*out = table->module_entries.items[low - 1];
	return reader_skip_prefix(&out->module, module);
}
