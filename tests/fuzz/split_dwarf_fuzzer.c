/*
 * Fuzzes the package index, the loading of a split unit and its address ranges. The input supplies
 * the index, the attribute operands and the address and range tables. The DIE structure is fixed,
 * because libdw parses it and is not hardened.
 */
#include <dwarf.h>

#include "symbol/dwarf/split_unit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* seeds.py uses the same values. */
constexpr uint8_t UNIT_ID = 7;
constexpr size_t INFO_SIZE = 64;
constexpr size_t ABBREVIATIONS_SIZE = 16;
constexpr size_t OPERANDS_SIZE = 16;
constexpr uint64_t CODE_START = 0x1000;

struct input_section {
	const char *name;
	const void *data;
	size_t size;
};

static struct buffer build_elf_image(const struct input_section *sections, size_t count)
{
	scoped(buffer) struct buffer names = {};
	Elf64_Shdr headers[8] = {};
	struct buffer image = {};
	const Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					       ELFDATA2LSB, EV_CURRENT},
				   .e_type = ET_DYN,
				   .e_version = EV_CURRENT,
				   .e_shoff = sizeof(header),
				   .e_shentsize = sizeof(Elf64_Shdr),
				   .e_shnum = count + 2,
				   .e_shstrndx = 1};

	buffer_append(&image, &header, sizeof(header));
	buffer_extend(&image, sizeof(headers));
	buffer_append_char(&names, '\0');
	for (size_t i = 0; i < count; i++) {
		headers[i + 2] = (Elf64_Shdr){.sh_name = names.size,
					      .sh_type = SHT_PROGBITS,
					      .sh_offset = image.size,
					      .sh_size = sections[i].size};
		buffer_append(&names, sections[i].name, strlen(sections[i].name) + 1);
		buffer_append(&image, sections[i].data, sections[i].size);
	}
	headers[1] =
		(Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = image.size, .sh_size = names.size};
	buffer_append(&image, names.data, names.size);
	memcpy(image.data + sizeof(header), headers, sizeof(headers));
	return image;
}

/* Returns a skeleton unit with UNIT_ID, which lives until exit. Its .dwo file does not exist. */
static Dwarf_Die *get_skeleton(void)
{
	static const uint8_t info[] = {19,	 0,   0, 0, 5, 0, DW_UT_skeleton, 8, [12] = UNIT_ID,
				       [20] = 1, '?', 0};
	static const uint8_t abbreviations[8] = {1, DW_TAG_skeleton_unit, 0, DW_AT_dwo_name,
						 DW_FORM_string};
	static const struct input_section sections[] = {
		{".debug_info", info, sizeof(info)},
		{".debug_abbrev", abbreviations, sizeof(abbreviations)}};
	static Dwarf_Die skeleton;

	if (skeleton.addr)
		return &skeleton;
	struct buffer image = build_elf_image(sections, ARRAY_SIZE(sections));

	elf_version(EV_CURRENT);
	Dwarf *dwarf = dwarf_begin_elf(elf_memory(image.data, image.size), DWARF_C_READ, nullptr);

	if (!dwarf_offdie(dwarf, 20, &skeleton))
		abort();
	return &skeleton;
}

/* Writes a unit of one DIE. `options` selects the version, the address size and the attributes. */
static void write_unit(uint8_t options, const void *operands, uint8_t info[INFO_SIZE],
		       uint8_t abbreviations[ABBREVIATIONS_SIZE])
{
	static const uint8_t attributes[][4] = {
		{DW_AT_ranges, DW_FORM_sec_offset},
		{DW_AT_ranges, DW_FORM_rnglistx},
		{DW_AT_low_pc, DW_FORM_addrx, DW_AT_high_pc, DW_FORM_data4},
		{DW_AT_low_pc, DW_FORM_addrx3, DW_AT_high_pc, DW_FORM_addr}};
	/* 0xb1 0x42 is DW_AT_GNU_dwo_id in LEB128. */
	static const uint8_t prefix[] = {1, DW_TAG_compile_unit, 0, 0xb1, 0x42, DW_FORM_data8};
	uint8_t address_size = options & 2 ? 4 : 8;
	const uint8_t v4[20] = {INFO_SIZE - 4, [4] = 4, [10] = address_size, 1, UNIT_ID};
	const uint8_t v5[29] = {INFO_SIZE - 4, [4] = 5,	       [6] = DW_UT_split_compile,
				address_size,  [12] = UNIT_ID, [20] = 1};

	memcpy(options & 1 ? mempcpy(info, v5, sizeof(v5)) : mempcpy(info, v4, sizeof(v4)),
	       operands, OPERANDS_SIZE);
	memcpy(mempcpy(abbreviations, prefix, sizeof(prefix)), attributes[options >> 2 & 3],
	       sizeof(*attributes));
}

static struct error *read_ranges(struct buffer *image, struct reader tables)
{
	scoped(elf_file) struct elf_file *elf = nullptr;

	TRY(elf_file_open_image(image, &elf));
	const struct dwarf_file program = {
		.fd = -1, .addresses = tables, .ranges = tables, .range_lists = tables};
	struct dwarf_package package = {.elf = elf};
	struct split_unit *unit = nullptr;
	scoped(vector) range_list ranges = {};
	struct error *err = split_unit_create(&program, get_skeleton(), &package, &unit);

	if (!err)
		split_ranges_append(&unit->tables, &unit->die, CODE_START, 0, &ranges);
	vector_for_each(range, &ranges)
		if (range->start < CODE_START || range->start >= range->end)
			abort();
	split_unit_destroy(unit);
	dwarf_package_deinit(&package);
	return err;
}

/* The input: options, operands, the size of the index, the index, and the tables. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_make(data, size);
	uint8_t options = reader_read_u8(&input);
	const void *operands = reader_read_bytes(&input, OPERANDS_SIZE);
	size_t index_size = reader_read_u8(&input);
	const void *index = reader_read_bytes(&input, index_size);
	uint8_t info[INFO_SIZE] = {};
	uint8_t abbreviations[ABBREVIATIONS_SIZE] = {};

	if (input.failed)
		return 0;
	write_unit(options, operands, info, abbreviations);
	const struct input_section sections[] = {
		{".debug_cu_index", index, index_size},
		{".debug_info.dwo", info, sizeof(info)},
		{".debug_abbrev.dwo", abbreviations, sizeof(abbreviations)},
		{".debug_rnglists.dwo", data + size - reader_get_remaining(&input),
		 reader_get_remaining(&input)}};
	struct buffer image = build_elf_image(sections, ARRAY_SIZE(sections));

	error_destroy(read_ranges(&image, input));
	return 0;
}
