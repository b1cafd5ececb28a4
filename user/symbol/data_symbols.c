#include "symbol/data_symbols.h"

#include "base/log.h"
#include "elf/elf_symbols.h"

/* Entries can share one long name, so these bound the memory for a corrupt table. */
constexpr size_t MAX_NAME_SIZE = 1024;
constexpr size_t MAX_TOTAL_NAME_SIZE = 16 << 20;

/* Returns the lowest address of a writable segment, or UINT64_MAX. */
static uint64_t find_data_start(const struct elf_file *elf)
{
	uint64_t start = UINT64_MAX;

	vector_for_each(segment, &elf->segments)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			start = MIN(start, segment->p_vaddr);
	return start;
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE(((const struct data_symbol *)left)->start,
		       ((const struct data_symbol *)right)->start);
}

void data_symbols_read(struct data_symbols *table, const struct elf_file *elf,
		       const struct elf_file *debug)
{
	scoped(elf_symbols) struct elf_symbols symbols = {};
	uint64_t data_start = find_data_start(elf);

	if (debug)
		log_debug_error(elf_symbols_read_full(debug, &symbols));
	if (!symbols.entries.size)
		log_debug_error(elf_symbols_read_full(elf, &symbols));
	if (!symbols.entries.size)
		log_debug_error(elf_symbols_read_dynamic(elf, &symbols));
	for (size_t i = 0;
	     i < elf_symbols_get_count(&symbols) && table->names.size < MAX_TOTAL_NAME_SIZE; i++) {
		Elf64_Sym symbol = elf_symbols_get(&symbols, i);

		if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_value < data_start ||
		    symbol.st_size < sizeof(uint32_t) || !symbol.st_name)
			continue;

		const char *name = symbols.names.data + symbol.st_name;

		vector_push(&table->entries,
			    (struct data_symbol){symbol.st_value, MIN(symbol.st_size, UINT32_MAX),
						 table->names.size});
		buffer_append(&table->names, name, strnlen(name, MAX_NAME_SIZE));
		buffer_append_char(&table->names, '\0');
	}
	vector_sort(&table->entries, compare_starts);
}

void data_symbols_deinit(struct data_symbols *table)
{
	vector_deinit(&table->entries);
	buffer_release(&table->names);
}

static int compare_address(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct data_symbol *symbol = item;

	return address < symbol->start ? -1 : address - symbol->start >= symbol->size;
}

bool data_symbols_find(const struct data_symbols *table, uint64_t address, struct symbol *out)
{
	const struct data_symbol *found =
		table->entries.count ? bsearch(&address, table->entries.items, table->entries.count,
					       sizeof(*found), compare_address) :
				       nullptr;

	if (found)
		*out = (struct symbol){table->names.data + found->name_offset, found->start,
				       found->size};
	return found;
}
