/* Fuzzes the parser of Go's function table. */
#include "go_tables.h"
#include "runtime/go/labels.h"
#include "runtime/go/tls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void look_up_address(const struct go_table *table, size_t file_size, uint64_t address)
{
	struct go_function function;
	struct go_line lines[8];
	int64_t budget = 1 << 20;
	int32_t frame_size;

	if (!go_table_find(table, address, &function))
		return;
	go_table_get_frame_size(table, &function, address, &budget, &frame_size);
	for (size_t i = go_table_find_lines(table, &function, address, &budget, lines,
					    ARRAY_SIZE(lines));
	     i--;)
		if (!*lines[i].function || strlen(lines[i].file) > file_size)
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(elf_file) struct elf_file *elf = NEW(struct elf_file);
	struct go_module module;

	*elf = (struct elf_file){.fd = -1, .is_64_bit = true};
	add_go_tables(reader_make(data, size), 0, elf);
	vector_push(&elf->segments, (Elf64_Phdr){.p_type = PT_LOAD, .p_filesz = elf->image.size});

	scoped(go_table) struct go_table *table = go_table_create(elf);

	if (!table || !go_module_find(elf, &module))
		return 0;

	struct go_settings settings = go_tls_find(elf, table);

	go_labels_find_layout(elf, table, &settings);
	for (uint64_t into = 0; into < 256; into += 7)
		look_up_address(table, elf->image.size, module.text + into);
	return 0;
}
