/*
 * libdw 0.188 reads neither packages nor zstd, so each unit is presented to it as a .dwo file in
 * memory, which has only that unit's part of each section, already decompressed.
 */
#include "symbol/dwarf/split_unit.h"

#include <dwarf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/log.h"

static const char *const section_names[SPLIT_SECTION_COUNT] = {
	[SPLIT_INFO] = ".debug_info.dwo",
	[SPLIT_ABBREVIATIONS] = ".debug_abbrev.dwo",
	[SPLIT_STRING_OFFSETS] = ".debug_str_offsets.dwo",
	[SPLIT_RANGE_LISTS] = ".debug_rnglists.dwo",
	[SPLIT_STRINGS] = ".debug_str.dwo",
};

constexpr size_t FIRST_DEBUG_SECTION = 2;

void dwarf_package_deinit(struct dwarf_package *package)
{
	buffer_release(&package->index);
	for (size_t i = 0; i < SPLIT_SECTION_COUNT; i++)
		buffer_release(&package->sections[i]);
}

static void close_image(struct split_unit *unit)
{
	dwarf_end(TAKE(unit->dwarf));
	elf_end(TAKE(unit->elf));
}

void split_unit_destroy(struct split_unit *unit)
{
	if (!unit)
		return;
	close_image(unit);
	for (size_t i = 0; i < SPLIT_SECTION_COUNT; i++)
		buffer_release(&unit->sections[i]);
	free(unit);
}

/* Each debug section has one placeholder byte, which open_image() replaces. */
static void init_image(struct split_image *image)
{
	char *name = image->names + 1;

	*image = (struct split_image){
		.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT},
			   .e_type = ET_REL,
			   .e_version = EV_CURRENT,
			   .e_ehsize = sizeof(Elf64_Ehdr),
			   .e_shoff = offsetof(struct split_image, sections),
			   .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = ARRAY_SIZE(image->sections),
			   .e_shstrndx = 1},
		.sections[1] = {.sh_type = SHT_STRTAB,
				.sh_offset = offsetof(struct split_image, names),
				.sh_size = sizeof(image->names)},
	};
	for (size_t i = 0; i < SPLIT_SECTION_COUNT; i++) {
		image->sections[FIRST_DEBUG_SECTION + i] = (Elf64_Shdr){
			.sh_name = name - image->names, .sh_type = SHT_PROGBITS, .sh_size = 1};
		name = stpcpy(name, section_names[i]) + 1;
	}
}

/* Opens unit->sections with libdw. Returns whether they contain the unit with unit_id. */
static bool open_image(struct split_unit *unit, const struct buffer *strings, uint64_t unit_id)
{
	close_image(unit);
	init_image(&unit->image);
	unit->elf = elf_memory((char *)&unit->image, sizeof(unit->image));
	for (size_t i = 0; i < SPLIT_SECTION_COUNT; i++)
		dwarf_file_set_section_data(elf_getscn(unit->elf, FIRST_DEBUG_SECTION + i),
					    i == SPLIT_STRINGS ? strings : &unit->sections[i]);
	unit->dwarf = dwarf_begin_elf(unit->elf, DWARF_C_READ, nullptr);

	struct split_tables *tables = &unit->tables;
	uint64_t id;
	uint8_t type;

	for (Dwarf_CU *cu = nullptr;
	     dwarf_get_units(unit->dwarf, cu, &cu, nullptr, nullptr, nullptr, nullptr) == 0;)
		if (dwarf_cu_info(cu, &tables->version, &type, &unit->die, nullptr, &id,
				  &tables->address_size, &tables->offset_size) == 0 &&
		    type == DW_UT_split_compile && id == unit_id)
			return tables->address_size == 4 || tables->address_size == 8;
	return false;
}

/* Also matches the .zdebug spelling of -gz=zlib-gnu. */
static bool is_section_of_kind(const struct elf_file *elf, const Elf64_Shdr *section,
			       enum split_section kind)
{
	const char *name = elf_file_get_section_name(elf, section);

	return strcmp(name + strspn(name, ".z"), section_names[kind] + 1) == 0;
}

static const Elf64_Shdr *find_section(const struct elf_file *elf, enum split_section kind)
{
	vector_for_each(section, &elf->sections)
		if (is_section_of_kind(elf, section, kind))
			return section;
	return nullptr;
}

/* Does nothing if out is loaded already or section is nullptr. */
static struct error *load_section(const struct elf_file *elf, const Elf64_Shdr *section,
				  struct buffer *out)
{
	return section && !out->size ? elf_file_read_section(elf, section, out) : nullptr;
}

static struct error *read_contribution(struct dwarf_package *package, enum split_section kind,
				       struct contribution contribution, struct buffer *out)
{
	const Elf64_Shdr *section = find_section(package->elf, kind);
	struct buffer *content = &package->sections[kind];
	bool is_compressed = section && elf_file_is_section_compressed(package->elf, section);
	uint64_t end = (uint64_t)contribution.offset + contribution.size;

	if (!contribution.size)
		return nullptr;
	if (is_compressed)
		TRY(load_section(package->elf, section, content));

	uint64_t section_size = section && !is_compressed ? section->sh_size : content->size;

	if (end > section_size)
		return error_create(ENOEXEC,
				    "expected at least %" PRIu64 " bytes in %s, got %" PRIu64, end,
				    section_names[kind], section_size);
	if (section && !is_compressed)
		return elf_file_read(package->elf, section->sh_offset + contribution.offset,
				     contribution.size, out);
	buffer_append(out, content->data + contribution.offset, contribution.size);
	buffer_get_string(out);
	return nullptr;
}

static struct error *load_from_package(struct split_unit *unit, struct dwarf_package *package,
				       uint64_t unit_id)
{
	const struct elf_file *elf = package->elf;
	struct buffer *strings = &package->sections[SPLIT_STRINGS];
	struct contribution contributions[SPLIT_STRINGS];

	TRY(load_section(elf, elf_file_find_section(elf, ".debug_cu_index"), &package->index));
	if (!package_index_find(reader_make(package->index.data, package->index.size), unit_id,
				contributions))
		return error_create(ENOENT, "it has no unit with id %#" PRIx64, unit_id);
	TRY(load_section(elf, find_section(elf, SPLIT_STRINGS), strings));
	for (enum split_section kind = 0; kind < SPLIT_STRINGS; kind++)
		TRY(read_contribution(package, kind, contributions[kind], &unit->sections[kind]));
	if (!open_image(unit, strings, unit_id))
		return error_create(ENOEXEC, "its unit with id %#" PRIx64 " is malformed", unit_id);
	return nullptr;
}

static struct error *load_from_file(struct split_unit *unit, const char *path, uint64_t unit_id)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	int fd = open(path, O_RDONLY); /* the system call filter allows no other flag */

	if (fd < 0)
		return error_from_errno("cannot open it%s",
					errno == EACCES ? " without privileges" : "");
	TRY(elf_file_open(fd, &elf));
	for (enum split_section kind = SPLIT_INFO + 1; kind < SPLIT_SECTION_COUNT; kind++) {
		unit->sections[kind].size = 0;
		TRY(load_section(elf, find_section(elf, kind), &unit->sections[kind]));
	}
	/* With -fdebug-types-section, each type unit has a section of the same name. */
	for (size_t i = elf->sections.count; i--;) {
		if (!is_section_of_kind(elf, &elf->sections.items[i], SPLIT_INFO))
			continue;
		TRY(elf_file_read_section(elf, &elf->sections.items[i],
					  &unit->sections[SPLIT_INFO]));
		if (open_image(unit, &unit->sections[SPLIT_STRINGS], unit_id))
			return nullptr;
	}
	return error_create(ESTALE, "it is from another build, with no unit with id %#" PRIx64,
			    unit_id);
}

const char *split_unit_get_file_name(Dwarf_Die *unit_die)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(unit_die, DW_AT_dwo_name, &attribute) ?:
					dwarf_attr(unit_die, DW_AT_GNU_dwo_name, &attribute));
}

/* Tries the directory of program, then the compilation directory. Returns the latter's error. */
static struct error *search_files(struct split_unit *unit, const struct dwarf_file *program,
				  Dwarf_Die *skeleton, uint64_t unit_id)
{
	Dwarf_Attribute attribute;
	const char *name = split_unit_get_file_name(skeleton);
	const char *compilation_directory =
		dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute)) ?: "";
	scoped(memory) char *link = alloc_printf("/proc/self/fd/%d", program->fd);
	char directory[PATH_MAX] = "";

	if (readlink(link, directory, sizeof(directory) - 1) > 0)
		*basename(directory) = '\0';

	scoped(memory) char *relative = alloc_printf("%s%s", directory, name);
	scoped(memory) char *adjacent = alloc_printf("%s%s", directory, basename(name));
	scoped(memory) char *original =
		*name == '/' ?
			alloc_string(name) :
			alloc_printf("%s%s/%s", *compilation_directory == '/' ? "" : directory,
				     compilation_directory, name);

	if (!log_debug_error(load_from_file(unit, relative, unit_id)) ||
	    !log_debug_error(load_from_file(unit, adjacent, unit_id)))
		return nullptr;

	struct error *err = load_from_file(unit, original, unit_id);

	return err ? error_wrap(err, "%s", original) : nullptr;
}

/* Returns the value of either attribute, which are the DWARF 5 and GNU spellings, or 0. */
static uint64_t get_base(Dwarf_Die *skeleton, unsigned name, unsigned gnu_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word base = 0;

	dwarf_formudata(dwarf_attr(skeleton, name, &attribute) ?:
				dwarf_attr(skeleton, gnu_name, &attribute),
			&base);
	return base;
}

static void link_tables(struct split_unit *unit, const struct dwarf_file *program,
			Dwarf_Die *skeleton)
{
	const struct buffer *info = &unit->sections[SPLIT_INFO];
	const struct buffer *lists = &unit->sections[SPLIT_RANGE_LISTS];
	struct split_tables *tables = &unit->tables;
	uint64_t ranges_base = get_base(skeleton, DW_AT_rnglists_base, DW_AT_GNU_ranges_base);

	tables->unit = reader_make(info->data, info->size);
	tables->addresses = program->addresses;
	reader_read_bytes(&tables->addresses,
			  get_base(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base));
	dwarf_lowpc(skeleton, &tables->base_address);
	if (tables->version < 5) {
		tables->range_lists = program->ranges;
		reader_read_bytes(&tables->range_lists, ranges_base);
	} else if (lists->size) {
		tables->range_lists = reader_make(lists->data, lists->size);
		tables->offsets_start = tables->offset_size == 8 ? 20 : 12; /* the header's size */
	} else {
		/* GCC before 11 left the lists in the program. */
		tables->range_lists = program->range_lists;
		tables->offsets_start = ranges_base;
	}
}

struct error *split_unit_create(const struct dwarf_file *program, Dwarf_Die *skeleton,
				struct dwarf_package *package, struct split_unit **out)
{
	scoped(split_unit) struct split_unit *unit = NEW(struct split_unit);
	uint64_t unit_id = 0;

	dwarf_cu_info(skeleton->cu, nullptr, nullptr, nullptr, nullptr, &unit_id, nullptr, nullptr);

	struct error *package_error =
		package->elf ? load_from_package(unit, package, unit_id) : nullptr;
	struct error *err = !package->elf || package_error ?
				    search_files(unit, program, skeleton, unit_id) :
				    nullptr;

	if (err && package_error)
		err = error_wrap(err, "cannot use the .dwp package (%s) or the .dwo file",
				 package_error->message);
	error_destroy(package_error);
	TRY(err);
	link_tables(unit, program, skeleton);
	*out = TAKE(unit);
	return nullptr;
}
