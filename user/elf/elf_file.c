#include "elf/elf_file.h"

#include <endian.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

#include "base/log.h"
#include "base/memory_budget.h"
#include "base/reader.h"

enum {
	MAX_SEGMENTS = 256, /* searched linearly for each stack that enters the file */
	MAX_SECTIONS = 1 << 20,
	MAX_SECTION_NAMES_SIZE = 64 << 20,
	MAX_NOTES_SIZE = 64 << 10,
	MAX_NOTE_SEGMENTS = 16,
	COMPRESSED_WITH_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */
	MIN_PREFAULT_SIZE = 128 << 10,
};

/*
 * A writer may restore the mtime, as `cp -p` does. The ctime detects that, but rename() and link()
 * change it too, so the build id is compared if there is one.
 */
static bool is_rewritten_with_same_mtime(const struct elf_file *elf, const struct stat *current)
{
	uint8_t id[MAX_BUILD_ID_SIZE];
	ssize_t size = elf->build_id.size;

	if (!size)
		return current->st_nlink && current->st_nlink == elf->status.st_nlink &&
		       memcmp(&current->st_ctim, &elf->status.st_ctim, sizeof(current->st_ctim)) !=
			       0;
	return pread(elf->fd, id, size, (off_t)elf->build_id_offset) != size ||
	       memcmp(id, elf->build_id.bytes, size) != 0;
}

static struct error *check_unchanged(const struct elf_file *elf)
{
	struct stat current;

	if (fstat(elf->fd, &current))
		return error_from_errno("cannot stat the ELF file (fd %d)", elf->fd);
	if (current.st_size != elf->status.st_size ||
	    memcmp(&current.st_mtim, &elf->status.st_mtim, sizeof(current.st_mtim)) != 0 ||
	    is_rewritten_with_same_mtime(elf, &current))
		return error_create(ESTALE, "the file was rewritten");
	return nullptr;
}

static struct error *check_budget(const struct buffer *out, size_t size)
{
	if (size < out->capacity || memory_budget_reserve(size))
		return nullptr;
	return error_create(
		ENOMEM, "cannot allocate %zu bytes for ELF data: the memory budget is %zu bytes",
		size, memory_budget_get_exceeded_limit());
}

/* One call for all the pages of a large buffer costs far less than a fault for each. */
static char *reserve_prefaulted(struct buffer *out, size_t size)
{
	out->size = 0;

	char *destination = buffer_reserve(out, size + 1);
	size_t page_offset = (uintptr_t)destination % getpagesize();

	if (size >= MIN_PREFAULT_SIZE)
		madvise(destination - page_offset, size + page_offset, MADV_POPULATE_WRITE);
	destination[size] = '\0';
	return destination;
}

struct error *elf_file_read(const struct elf_file *elf, uint64_t offset, uint64_t size,
			    struct buffer *out)
{
	uint64_t file_size = elf->status.st_size;

	out->size = 0;
	if (offset > file_size || size > file_size - offset)
		return error_create(
			ENOEXEC, "cannot read %zu bytes at offset %zu: the ELF file has %zu bytes",
			size, offset, file_size);
	if (size > MAX_ELF_READ_SIZE)
		return error_create(EFBIG, "ELF data of %zu bytes is larger than 1 GiB", size);
	TRY(check_budget(out, size));

	char *destination = reserve_prefaulted(out, size);

	if (elf->fd < 0) {
		buffer_append(out, elf->image.data + offset, size);
		return nullptr;
	}
	for (uint64_t total_read = 0; total_read < size;) {
		ssize_t bytes_read = pread(elf->fd, destination + total_read, size - total_read,
					   (off_t)(offset + total_read));

		if (bytes_read < 0 && errno != EINTR)
			return error_from_errno("cannot read %zu bytes at offset %zu", size,
						offset);
		if (!bytes_read)
			return error_create(
				ESTALE,
				"the file was truncated: expected %zu bytes at offset %zu, got %zu",
				size, offset, total_read);
		total_read += MAX(bytes_read, 0);
	}
	TRY(check_unchanged(elf));
	out->size = size;
	return nullptr;
}

struct error *elf_file_read_at_address(const struct elf_file *elf, uint64_t address, uint64_t size,
				       struct buffer *out)
{
	const Elf64_Phdr *segment = elf_file_find_segment_at(elf, address);

	if (!segment)
		return error_create(ENOEXEC, "no segment of the ELF file contains address %#zx",
				    address);

	uint64_t segment_offset = address - segment->p_vaddr;

	return elf_file_read(elf, segment->p_offset + segment_offset,
			     MIN(size, segment->p_filesz - segment_offset), out);
}

/* Reads an address, offset or size, whose width depends on the ELF class. */
static uint64_t read_word(const struct elf_file *elf, struct reader *reader)
{
	return elf->is_64_bit ? reader_read_u64(reader) : reader_read_u32(reader);
}

static bool inflate_zlib(const struct reader *compressed, char *out, size_t capacity, size_t *size)
{
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();

	if (!inflater)
		alloc_fail();

	enum libdeflate_result result = libdeflate_zlib_decompress(
		inflater, compressed->at, reader_get_remaining(compressed), out, capacity, size);

	libdeflate_free_decompressor(inflater);
	return result == LIBDEFLATE_SUCCESS;
}

static struct error *decompress_section(const struct elf_file *elf, const Elf64_Shdr *section,
					const struct buffer *compressed, struct buffer *out)
{
	struct reader reader = reader_make(compressed->data, compressed->size);
	uint32_t method = ELFCOMPRESS_ZLIB;
	uint64_t size;
	size_t actual_size = 0;

	if (section->sh_flags & SHF_COMPRESSED) {
		method = read_word(elf, &reader);
		size = read_word(elf, &reader);
		read_word(elf, &reader); /* alignment */
	} else {
		reader_read_bytes(&reader, strlen("ZLIB"));
		size = be64toh(reader_read_u64(&reader));
	}
	if (reader.failed)
		return error_create(EFBIG, "the compression header is truncated at %zu bytes",
				    compressed->size);
	if (size > MAX_ELF_READ_SIZE)
		return error_create(
			EFBIG, "the decompressed size of %zu bytes is larger than 1 GiB", size);
	TRY(check_budget(out, size));

	/* Not prefaulted, because `size` is not yet verified. */
	out->size = 0;

	char *destination = buffer_reserve(out, size + 1);

	if (method == COMPRESSED_WITH_ZSTD)
		actual_size = ZSTD_decompress(destination, size, reader.at,
					      reader_get_remaining(&reader));
	else if (method != ELFCOMPRESS_ZLIB ||
		 !inflate_zlib(&reader, destination, size, &actual_size))
		return error_create(ENOEXEC, "cannot decompress a section with ch_type %u", method);
	if (actual_size != size)
		return error_create(ENOEXEC, "expected %zu bytes after decompression, got %zu",
				    size, ZSTD_isError(actual_size) ? 0 : actual_size);
	out->size = size;
	buffer_get_string(out);
	return nullptr;
}

bool elf_file_is_section_compressed(const struct elf_file *elf, const Elf64_Shdr *section)
{
	return (section->sh_flags & SHF_COMPRESSED) ||
	       strncmp(elf_file_get_section_name(elf, section), ".zdebug_", strlen(".zdebug_")) ==
		       0;
}

struct error *elf_file_read_section(const struct elf_file *elf, const Elf64_Shdr *section,
				    struct buffer *out)
{
	scoped(buffer) struct buffer compressed = {0};

	if (section->sh_type == SHT_NOBITS)
		return error_create(ENOEXEC, "section %s has type SHT_NOBITS",
				    elf_file_get_section_name(elf, section));
	if (!elf_file_is_section_compressed(elf, section))
		return elf_file_read(elf, section->sh_offset, section->sh_size, out);
	TRY(elf_file_read(elf, section->sh_offset, section->sh_size, &compressed));
	return decompress_section(elf, section, &compressed, out);
}

static struct error *read_segments(struct elf_file *elf, uint64_t offset, uint64_t count)
{
	size_t entry_size = elf->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
	scoped(buffer) struct buffer table = {0};

	if (count > MAX_SEGMENTS)
		return error_create(EFBIG, "the ELF file has over 256 segments: %zu", count);
	TRY(elf_file_read(elf, offset, count * entry_size, &table));
	for (struct reader reader = reader_make(table.data, table.size);
	     reader_get_remaining(&reader);) {
		Elf64_Phdr segment = {.p_type = reader_read_u32(&reader)};

		if (elf->is_64_bit)
			segment.p_flags = reader_read_u32(&reader);
		segment.p_offset = read_word(elf, &reader);
		segment.p_vaddr = read_word(elf, &reader);
		segment.p_paddr = read_word(elf, &reader);
		segment.p_filesz = read_word(elf, &reader);
		segment.p_memsz = read_word(elf, &reader);
		if (!elf->is_64_bit)
			segment.p_flags = reader_read_u32(&reader);
		segment.p_align = read_word(elf, &reader);
		vector_push(&elf->segments, segment);
	}
	return nullptr;
}

static struct error *read_section_headers(struct elf_file *elf, uint64_t offset, uint64_t count)
{
	size_t entry_size = elf->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	scoped(buffer) struct buffer table = {0};

	elf->sections.count = 0;
	if (count > MAX_SECTIONS)
		return error_create(EFBIG, "the ELF file has over a million sections: %zu", count);
	TRY(elf_file_read(elf, offset, count * entry_size, &table));
	for (struct reader reader = reader_make(table.data, table.size);
	     reader_get_remaining(&reader);) {
		Elf64_Shdr section = {.sh_name = reader_read_u32(&reader)};

		section.sh_type = reader_read_u32(&reader);
		section.sh_flags = read_word(elf, &reader);
		section.sh_addr = read_word(elf, &reader);
		section.sh_offset = read_word(elf, &reader);
		section.sh_size = read_word(elf, &reader);
		section.sh_link = reader_read_u32(&reader);
		section.sh_info = reader_read_u32(&reader);
		section.sh_addralign = read_word(elf, &reader);
		section.sh_entsize = read_word(elf, &reader);
		vector_push(&elf->sections, section);
	}
	return nullptr;
}

static struct error *read_sections(struct elf_file *elf, uint64_t offset, uint64_t count,
				   uint64_t names_index)
{
	/* Values that overflow the ELF header are stored in section header 0. */
	if (!count || names_index == SHN_XINDEX) {
		TRY(read_section_headers(elf, offset, 1));
		count = count ? count : elf->sections.items[0].sh_size;
		names_index =
			names_index == SHN_XINDEX ? elf->sections.items[0].sh_link : names_index;
	}
	TRY(read_section_headers(elf, offset, count));
	if (names_index >= count)
		return error_create(ENOEXEC, "e_shstrndx: expected less than %zu, got %zu", count,
				    names_index);
	if (elf->sections.items[names_index].sh_size > MAX_SECTION_NAMES_SIZE)
		return error_create(ENOEXEC, "the section names are over 64 MiB: %zu bytes",
				    elf->sections.items[names_index].sh_size);
	return elf_file_read(elf, elf->sections.items[names_index].sh_offset,
			     elf->sections.items[names_index].sh_size, &elf->section_names);
}

static void find_build_id_in_notes(struct elf_file *elf, uint64_t offset, uint64_t size)
{
	scoped(buffer) struct buffer notes = {0};

	if (log_debug_error(elf_file_read(elf, offset, MIN(size, MAX_NOTES_SIZE), &notes)))
		return;
	for (struct reader reader = reader_make(notes.data, notes.size);
	     reader_get_remaining(&reader);) {
		uint64_t name_size = reader_read_u32(&reader);
		uint64_t id_size = reader_read_u32(&reader);
		uint32_t type = reader_read_u32(&reader);
		const char *name = reader_read_bytes(&reader, roundup(name_size, 4));
		const char *id = reader_read_bytes(&reader, id_size);

		if (!reader.failed && type == NT_GNU_BUILD_ID && name_size == sizeof("GNU") &&
		    memcmp(name, "GNU", name_size) == 0 && id_size <= MAX_BUILD_ID_SIZE) {
			elf->build_id.size = id_size;
			elf->build_id_offset = offset + (id - notes.data);
			memcpy(elf->build_id.bytes, id, id_size);
			return;
		}
		reader_read_bytes(&reader, roundup(id_size, 4) - id_size);
	}
}

/* Sections come first: a separate debug file keeps its program's segments without their content. */
static void find_build_id(struct elf_file *elf)
{
	const Elf64_Shdr *section = elf_file_find_section(elf, ".note.gnu.build-id");
	int note_segment_count = 0;

	if (section)
		find_build_id_in_notes(elf, section->sh_offset, section->sh_size);
	vector_for_each(segment, &elf->segments)
		if (!elf->build_id.size && segment->p_type == PT_NOTE &&
		    note_segment_count++ < MAX_NOTE_SEGMENTS)
			find_build_id_in_notes(elf, segment->p_offset, segment->p_filesz);
}

static struct error *read_headers(struct elf_file *elf)
{
	scoped(buffer) struct buffer header = {0};

	if (elf->status.st_size < (off_t)sizeof(Elf64_Ehdr))
		return error_create(ENOEXEC,
				    "not an ELF file: expected at least %zu bytes, got %jd",
				    sizeof(Elf64_Ehdr), (intmax_t)elf->status.st_size);
	TRY(elf_file_read(elf, 0, sizeof(Elf64_Ehdr), &header));
	if (memcmp(header.data, ELFMAG, SELFMAG) != 0 || header.data[EI_DATA] != ELFDATA2LSB)
		return error_create(ENOEXEC, "not a little-endian ELF file");

	struct reader reader = reader_make(header.data + EI_NIDENT, header.size - EI_NIDENT);

	elf->is_64_bit = header.data[EI_CLASS] == ELFCLASS64;
	elf->type = reader_read_u16(&reader);
	elf->machine = reader_read_u16(&reader);
	reader_read_u32(&reader); /* version */
	elf->entry = read_word(elf, &reader);

	uint64_t segments_offset = read_word(elf, &reader);
	uint64_t sections_offset = read_word(elf, &reader);

	reader_read_bytes(&reader, 8); /* e_flags, e_ehsize, e_phentsize */
	TRY(read_segments(elf, segments_offset, reader_read_u16(&reader)));
	reader_read_u16(&reader); /* e_shentsize */

	uint16_t section_count = reader_read_u16(&reader);
	uint16_t names_index = reader_read_u16(&reader);

	/* Section headers are not needed to run a program, so invalid ones are not an error. */
	if (sections_offset &&
	    log_debug_error(read_sections(elf, sections_offset, section_count, names_index)))
		elf->sections.count = 0;
	find_build_id(elf);
	return nullptr;
}

struct error *elf_file_open(int fd, struct elf_file **out)
{
	scoped(elf_file) struct elf_file *elf = NEW(struct elf_file);

	elf->fd = fd;
	if (fstat(fd, &elf->status))
		return error_from_errno("cannot stat the ELF file (fd %d)", elf->fd);
	TRY(read_headers(elf));
	*out = TAKE(elf);
	return nullptr;
}

struct error *elf_file_open_image(struct buffer *image, struct elf_file **out)
{
	scoped(elf_file) struct elf_file *elf = NEW(struct elf_file);

	elf->fd = -1;
	elf->image = *image;
	elf->status.st_size = (off_t)image->size;
	*image = (struct buffer){0};
	TRY(read_headers(elf));
	*out = TAKE(elf);
	return nullptr;
}

void elf_file_destroy(struct elf_file *elf)
{
	if (!elf)
		return;
	fd_release(&elf->fd);
	buffer_release(&elf->image);
	buffer_release(&elf->section_names);
	free(elf->segments.items);
	free(elf->sections.items);
	free(elf);
}

const char *elf_file_get_section_name(const struct elf_file *elf, const Elf64_Shdr *section)
{
	const struct buffer *strings = &elf->section_names;

	return section->sh_name < strings->size ? strings->data + section->sh_name : "";
}

const Elf64_Shdr *elf_file_find_section(const struct elf_file *elf, const char *name)
{
	vector_for_each(section, &elf->sections)
		if (section->sh_type != SHT_NOBITS && section->sh_size &&
		    strcmp(elf_file_get_section_name(elf, section), name) == 0)
			return section;
	return nullptr;
}

const Elf64_Phdr *elf_file_find_segment(const struct elf_file *elf, uint32_t type)
{
	vector_for_each(segment, &elf->segments)
		if (segment->p_type == type)
			return segment;
	return nullptr;
}

const Elf64_Phdr *elf_file_find_segment_at(const struct elf_file *elf, uint64_t address)
{
	vector_for_each(segment, &elf->segments)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	return nullptr;
}

uint64_t elf_file_get_code_size(const struct elf_file *elf)
{
	uint64_t start = UINT64_MAX;
	uint64_t end = 0;

	vector_for_each(segment, &elf->segments)
		if (elf_segment_is_executable(segment)) {
			start = MIN(start, segment->p_vaddr);
			end = MAX(end, segment->p_vaddr + segment->p_filesz);
		}
	return end - MIN(start, end);
}
