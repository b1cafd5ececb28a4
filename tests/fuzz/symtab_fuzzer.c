/* Fuzzes the parsers of symbol tables, PLT stubs and debug links, which run as root. */
#include "runtime/hotspot/layout.h"
#include "symbol/debug_file.h"
#include "symbol/function_name.h"
#include "symbol/symtab.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct error *read_names(struct buffer *image)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(symtab) struct symtab *table = nullptr;
	scoped(buffer) struct buffer name = {0};
	struct symbol symbol;

	TRY(elf_file_open_image(image, &elf));
	debug_file_get_supplement_id(elf);
	hotspot_symbols_find(elf, &(struct hotspot_symbols){});
	TRY(symtab_create(elf, nullptr, &table));
	for (uint64_t address = 0x1000; address < 0x1400; address += 8) {
		if (!symtab_find(table, address, &symbol))
			continue;
		if (symbol.start > address)
			abort();
		format_function_name(table, &symbol, &name);
	}
	return nullptr;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer image = {0};

	buffer_append(&image, data, size);
	error_destroy(read_names(&image));
	return 0;
}
