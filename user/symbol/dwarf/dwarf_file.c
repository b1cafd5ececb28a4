#include "symbol/dwarf/dwarf_file.h"

#include <gelf.h>

#include "symbol/debug_file.h"

/* Returns "line" for .debug_line and .zdebug_line, and so on; nullptr for other sections. */
static const char *get_section_kind(const char *name)
{
	const char *kind = name + strspn(name, ".z");

	return strncmp(kind, "debug_", strlen("debug_")) == 0 ? kind + strlen("debug_") : nullptr;
}

static bool is_required_section(const char *kind)
{
	static const char *const required_kinds[] = {"info",   "abbrev",      "aranges", "addr",
						     "ranges", "rnglists",    "line",	 "line_str",
						     "str",    "str_offsets", "types"};

	for (size_t i = 0; kind && i < ARRAY_SIZE(required_kinds); i++)
		if (strcmp(kind, required_kinds[i]) == 0)
			return true;
	return false;
}

void dwarf_file_set_section_data(Elf_Scn *section, const struct buffer *content)
{
	/* Which of the two libdw reads depends on its version. */
	Elf_Data *views[] = {elf_getdata(section, nullptr), elf_rawdata(section, nullptr)};

	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		if (views[i]) {
			views[i]->d_buf = content->data;
			views[i]->d_size = content->size;
		}
}

/*
 * libdw decompresses every known section, cannot read zstd, and accepts any file at the path in
 * .gnu_debugaltlink. So required sections are decompressed here, and the others are hidden.
 */
static struct error *prepare_section(struct dwarf_file *file, const struct elf_file *elf,
				     size_t index)
{
	const Elf64_Shdr *section = &elf->sections.items[index];
	const char *name = elf_file_get_section_name(elf, section);
	Elf_Scn *handle = elf_getscn(file->elf, index);
	scoped(buffer) struct buffer content = {0};
	GElf_Shdr header = *section;
	bool is_used = is_required_section(get_section_kind(name));

	if (section->sh_type != SHT_PROGBITS)
		return nullptr;

	struct error *err = is_used && (section->sh_flags & SHF_COMPRESSED) ?
				    elf_file_read_section(elf, section, &content) :
				    nullptr;

	header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	if (!is_used || err)
		header.sh_type = SHT_NOBITS;
	gelf_update_shdr(handle, &header);
	if (content.size) {
		dwarf_file_set_section_data(handle, &content);
		vector_push(&file->decompressed, TAKE(content.data));
	}
	return err ? error_wrap(err, "cannot read %s", name) : nullptr;
}

static struct reader get_section_reader(const struct dwarf_file *file, const struct elf_file *elf,
					const char *requested_kind)
{
	for (size_t i = 0; i < elf->sections.count; i++) {
		const char *kind =
			get_section_kind(elf_file_get_section_name(elf, &elf->sections.items[i]));
		Elf_Data *data = kind && strcmp(kind, requested_kind) == 0 ?
					 elf_getdata(elf_getscn(file->elf, i), nullptr) :
					 nullptr;

		if (data && data->d_buf)
			return reader_make(data->d_buf, data->d_size);
	}
	return reader_make(nullptr, 0);
}

struct error *dwarf_file_init(struct dwarf_file *file, const struct elf_file *elf)
{
	struct error *first_error = nullptr;

	elf_version(EV_CURRENT);
	*file = (struct dwarf_file){.fd = elf->fd,
				    .elf = elf_begin(elf->fd, ELF_C_READ_MMAP, nullptr),
				    .lines.code_start = UINT64_MAX};
	for (size_t i = 0; i < elf->sections.count; i++) {
		const Elf64_Shdr *section = &elf->sections.items[i];

		if (section->sh_flags & SHF_EXECINSTR)
			file->lines.code_start = MIN(file->lines.code_start, section->sh_addr);

		struct error *err = prepare_section(file, elf, i);

		if (first_error)
			error_destroy(err);
		else
			first_error = err;
	}
	file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, nullptr);
	if (!file->dwarf && !first_error && debug_file_has_dwarf(elf))
		first_error = error_create(ENOEXEC, "cannot read DWARF: %s", dwarf_errmsg(-1));
	file->lines.line = get_section_reader(file, elf, "line");
	file->lines.line_str = get_section_reader(file, elf, "line_str");
	file->lines.str = get_section_reader(file, elf, "str");
	file->addresses = get_section_reader(file, elf, "addr");
	file->ranges = get_section_reader(file, elf, "ranges");
	file->range_lists = get_section_reader(file, elf, "rnglists");
	return first_error;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	vector_for_each(content, &file->decompressed)
		free(*content);
	vector_deinit(&file->decompressed);
}
