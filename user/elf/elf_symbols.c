#include "elf/elf_symbols.h"

#include <lzma.h>

#include "base/memory_budget.h"
#include "base/reader.h"

enum {
	MAX_ENTRIES_SIZE = 192 << 20,
	MAX_NAMES_SIZE = 512 << 20,
	MAX_MINI_SIZE = 128 << 20,
	MAX_DYNAMIC_SIZE = 64 << 10,
	MAX_HASH_SIZE = 64 << 20,
	MINI_CHUNK_SIZE = 256 << 10,
};

static struct error *check_sizes(uint64_t entries_size, uint64_t names_size)
{
	if (entries_size > MAX_ENTRIES_SIZE || names_size > MAX_NAMES_SIZE)
		return error_create(EFBIG,
				    "the symbol table is over 192 MiB, or its names over 512 MiB: "
				    "got %zu and %zu bytes",
				    entries_size, names_size);
	return nullptr;
}

static struct error *read_section_of_type(const struct elf_file *elf, uint32_t type,
					  struct elf_symbols *out)
{
	out->is_64_bit = elf->is_64_bit;
	vector_for_each(section, &elf->sections) {
		if (section->sh_type != type || section->sh_link >= elf->sections.count)
			continue;

		const Elf64_Shdr *names = &elf->sections.items[section->sh_link];

		TRY(check_sizes(section->sh_size, names->sh_size));
		TRY(elf_file_read(elf, names->sh_offset, names->sh_size, &out->names));
		return elf_file_read(elf, section->sh_offset, section->sh_size, &out->entries);
	}
	return nullptr;
}

struct error *elf_symbols_read_full(const struct elf_file *elf, struct elf_symbols *out)
{
	return read_section_of_type(elf, SHT_SYMTAB, out);
}

static size_t get_word_size(const struct elf_file *elf)
{
	return elf->is_64_bit ? 8 : 4;
}

static uint64_t get_dynamic_value(const struct elf_file *elf, const struct buffer *dynamic,
				  uint64_t requested_tag)
{
	for (struct reader reader = reader_make(dynamic->data, dynamic->size);;) {
		uint64_t tag = reader_read_unsigned(&reader, get_word_size(elf));
		uint64_t value = reader_read_unsigned(&reader, get_word_size(elf));

		if (tag == DT_NULL || tag == requested_tag)
			return tag == requested_tag ? value : 0;
	}
}

/* The last symbol ends the chain with the highest start index. */
static uint64_t count_gnu_hash_symbols(const struct elf_file *elf, struct reader reader)
{
	uint32_t bucket_count = reader_read_u32(&reader);
	uint32_t first_hashed = reader_read_u32(&reader);
	uint64_t filter_words = reader_read_u32(&reader);
	uint64_t last = 0;

	reader_read_bytes(&reader, sizeof(uint32_t) + filter_words * get_word_size(elf));
	while (bucket_count-- && !reader.failed) {
		uint32_t first = reader_read_u32(&reader);

		last = MAX(last, first);
	}
	if (last < first_hashed)
		return first_hashed;
	reader_read_bytes(&reader, (last - first_hashed) * sizeof(uint32_t));
	while (!(reader_read_u32(&reader) & 1) && !reader.failed)
		last++;
	return reader.failed ? 0 : last + 1;
}

/* Only the hash tables record the number of dynamic symbols. */
static struct error *count_dynamic_symbols(const struct elf_file *elf, const struct buffer *dynamic,
					   uint64_t *count)
{
	uint64_t sysv_address = get_dynamic_value(elf, dynamic, DT_HASH);
	uint64_t gnu_address = get_dynamic_value(elf, dynamic, DT_GNU_HASH);
	scoped(buffer) struct buffer hash = {0};

	TRY(elf_file_read_at_address(elf, sysv_address ? sysv_address : gnu_address,
				     sysv_address ? 8 : MAX_HASH_SIZE, &hash));

	struct reader reader = reader_make(hash.data, hash.size);

	*count =
		sysv_address ? reader_read_u64(&reader) >> 32 : count_gnu_hash_symbols(elf, reader);
	return nullptr;
}

struct error *elf_symbols_read_dynamic(const struct elf_file *elf, struct elf_symbols *out)
{
	const Elf64_Phdr *segment = elf_file_find_segment(elf, PT_DYNAMIC);
	scoped(buffer) struct buffer dynamic = {0};
	uint64_t count;

	TRY(read_section_of_type(elf, SHT_DYNSYM, out));
	if (out->entries.size || !segment || !segment->p_filesz)
		return nullptr;
	TRY(elf_file_read(elf, segment->p_offset, MIN(segment->p_filesz, MAX_DYNAMIC_SIZE),
			  &dynamic));
	TRY(count_dynamic_symbols(elf, &dynamic, &count));

	uint64_t size = count * (elf->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
	uint64_t names_size = get_dynamic_value(elf, &dynamic, DT_STRSZ);

	TRY(check_sizes(size, names_size));
	TRY(elf_file_read_at_address(elf, get_dynamic_value(elf, &dynamic, DT_STRTAB), names_size,
				     &out->names));
	return elf_file_read_at_address(elf, get_dynamic_value(elf, &dynamic, DT_SYMTAB), size,
					&out->entries);
}

static struct error *decompress_xz(const struct buffer *compressed, struct buffer *out)
{
	lzma_stream stream = {.next_in = (const uint8_t *)compressed->data,
			      .avail_in = compressed->size};
	lzma_ret status = lzma_stream_decoder(&stream, MAX_MINI_SIZE, 0);

	while (status == LZMA_OK && out->size < MAX_MINI_SIZE &&
	       memory_budget_reserve(MINI_CHUNK_SIZE)) {
		stream.next_out = buffer_reserve(out, MINI_CHUNK_SIZE);
		stream.avail_out = MINI_CHUNK_SIZE;
		status = lzma_code(&stream, LZMA_FINISH);
		out->size = stream.total_out;
	}
	lzma_end(&stream);
	if (status != LZMA_STREAM_END)
		return error_create(
			ENOEXEC,
			".gnu_debugdata is corrupt or larger than 128 MiB: lzma status %d after %zu bytes",
			status, out->size);
	return nullptr;
}

struct error *elf_symbols_read_mini(const struct elf_file *elf, struct elf_symbols *out)
{
	const Elf64_Shdr *section = elf_file_find_section(elf, ".gnu_debugdata");
	scoped(buffer) struct buffer compressed = {0};
	scoped(buffer) struct buffer image = {0};
	scoped(elf_file) struct elf_file *mini = nullptr;

	if (!section)
		return nullptr;
	TRY(elf_file_read(elf, section->sh_offset, MIN(section->sh_size, MAX_MINI_SIZE),
			  &compressed));
	TRY(decompress_xz(&compressed, &image));
	TRY(elf_file_open_image(&image, &mini));
	return elf_symbols_read_full(mini, out);
}

void elf_symbols_release(struct elf_symbols *symbols)
{
	buffer_release(&symbols->entries);
	buffer_release(&symbols->names);
}

void elf_symbols_find_defined(const struct elf_symbols *symbols, const char *const *names,
			      size_t name_count, Elf64_Sym *out)
{
	for (size_t i = 0; i < elf_symbols_get_count(symbols); i++) {
		Elf64_Sym symbol = elf_symbols_get(symbols, i);

		if (symbol.st_shndx == SHN_UNDEF || !symbol.st_name)
			continue;
		for (size_t j = 0; j < name_count; j++)
			if (strcmp(symbols->names.data + symbol.st_name, names[j]) == 0)
				out[j] = symbol;
	}
}

bool elf_symbols_need_musl(const struct elf_symbols *dynamic)
{
	const struct buffer *names = &dynamic->names;

	/* The soname of musl on Alpine, and on other distributions. */
	return names->size &&
	       (memmem(names->data, names->size, "libc.musl-", strlen("libc.musl-")) ||
		memmem(names->data, names->size, "\0libc.so", sizeof("\0libc.so")));
}
