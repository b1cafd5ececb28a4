#include "unwind/cfi/table.h"

#include <dwarf.h>

#include "base/address_index.h"
#include "base/log.h"
#include "unwind/cfi/entry.h"

/* Matches the search table of .eh_frame_hdr, so that the table is used without copying. */
struct index_entry {
	int32_t start; /* from start_base */
	int32_t fde;   /* from fde_base */
};

struct indexed_section {
	struct cfi_section section;
	struct buffer content;
	struct buffer index; /* owns the entries */
	const struct index_entry *entries;
	size_t count;
	struct address_index by_start;
	uint64_t start_base;
	uint64_t fde_base; /* an offset in the section */
};

enum { EH_FRAME, DEBUG_FRAME, SECTION_COUNT };

struct cfi_table {
	struct indexed_section sections[SECTION_COUNT];
	uint64_t entry_point;
};

static struct cfi_section make_section(const struct elf_file *elf, const struct buffer *content,
				       uint64_t address)
{
	return (struct cfi_section){.bytes = (const uint8_t *)content->data,
				    .size = content->size,
				    .address = address,
				    .word_size = elf->is_64_bit ? 8 : 4};
}

/* A radix sort by `start`, which must not be negative. */
static void sort_entries(struct index_entry *entries, size_t count)
{
	enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
	scoped(memory) struct index_entry *scratch =
		alloc_resize(nullptr, count + 1, sizeof(*scratch));
	struct index_entry *from = entries, *to = scratch;

	for (int shift = 0; shift < 32; shift += DIGIT_BITS) {
		uint32_t bucket_offsets[DIGITS + 1] = {0};
		struct index_entry *sorted = to;

		for (size_t i = 0; i < count; i++)
			bucket_offsets[(from[i].start >> shift) % DIGITS + 1]++;
		for (int digit = 1; digit < DIGITS; digit++)
			bucket_offsets[digit] += bucket_offsets[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[bucket_offsets[(from[i].start >> shift) % DIGITS]++] = from[i];
		to = from;
		from = sorted;
	}
}

static uint64_t get_first_code_address(const struct elf_file *elf)
{
	vector_for_each(segment, &elf->segments)
		if (elf_segment_is_executable(segment))
			return segment->p_vaddr;
	return 0;
}

static void build_index(const struct elf_file *elf, struct indexed_section *indexed)
{
	const struct cfi_section *section = &indexed->section;
	struct fde fde = {0};

	indexed->index.size = 0;
	indexed->start_base = get_first_code_address(elf);
	indexed->fde_base = 0;
	for (uint64_t offset = 0; offset < section->size;
	     offset = cfi_find_next_entry(section, offset)) {
		/* Linkers leave the FDEs of discarded functions at address 0 or -1. */
		if (!fde_parse(section, offset, &fde) || !fde.start || !fde.size ||
		    fde.start - indexed->start_base > INT32_MAX)
			continue;

		struct index_entry entry = {(int32_t)(fde.start - indexed->start_base),
					    (int32_t)offset};

		buffer_append(&indexed->index, &entry, sizeof(entry));
	}
	indexed->entries = (struct index_entry *)indexed->index.data;
	indexed->count = indexed->index.size / sizeof(struct index_entry);
	sort_entries((struct index_entry *)indexed->index.data, indexed->count);
}

/* Takes .eh_frame's address from .eh_frame_hdr, and the search table if it has the usual form. */
static void parse_header(const struct elf_file *elf, uint64_t header_address,
			 struct indexed_section *indexed, uint64_t *address)
{
	struct cfi_section header = make_section(elf, &indexed->index, header_address);
	struct reader reader = reader_make(header.bytes, header.size);
	uint8_t version = reader_read_u8(&reader);
	uint8_t address_encoding = reader_read_u8(&reader);
	uint8_t count_encoding = reader_read_u8(&reader);
	uint8_t table_encoding = reader_read_u8(&reader);
	uint64_t stated_address = cfi_read_pointer(&header, &reader, address_encoding);

	if (version != 1 || reader.failed)
		return;
	*address = stated_address;

	uint64_t count = cfi_read_pointer(&header, &reader, count_encoding);

	if (table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    count > reader_get_remaining(&reader) / sizeof(struct index_entry) ||
	    (uintptr_t)reader.at % _Alignof(struct index_entry))
		return;
	indexed->entries = (const struct index_entry *)reader.at;
	indexed->count = count;
	indexed->start_base = header_address;
	indexed->fde_base = header_address - stated_address;
}

static struct error *load_eh_frame(const struct elf_file *elf, struct indexed_section *indexed)
{
	const Elf64_Phdr *header = elf_file_find_segment(elf, PT_GNU_EH_FRAME);
	const Elf64_Shdr *section = elf_file_find_section(elf, ".eh_frame");
	uint64_t address = section ? section->sh_addr : 0;

	if (header && !log_debug_error(elf_file_read(elf, header->p_offset, header->p_filesz,
						     &indexed->index)))
		parse_header(elf, header->p_vaddr, indexed, &address);
	if (!address || !elf_file_find_segment_at(elf, address))
		return nullptr;

	/* Only a section header gives the size. Without one, the segment's end is the bound. */
	uint64_t size =
		section && section->sh_addr == address ? section->sh_size : MAX_ELF_READ_SIZE;

	TRY(elf_file_read_at_address(elf, address, size, &indexed->content));
	indexed->section = make_section(elf, &indexed->content, address);
	if (!indexed->count)
		build_index(elf, indexed);
	return nullptr;
}

/* Returns true if `container`, which is `elf` or its debug file, has a readable .debug_frame. */
static bool load_debug_frame(const struct elf_file *elf, const struct elf_file *container,
			     struct indexed_section *indexed)
{
	const Elf64_Shdr *section = elf_file_find_section(container, ".debug_frame");

	if (!section ||
	    log_debug_error(elf_file_read_section(container, section, &indexed->content)))
		return false;
	indexed->section = make_section(elf, &indexed->content, 0);
	indexed->section.is_debug_frame = true;
	build_index(elf, indexed);
	return true;
}

static void index_by_start(struct indexed_section *indexed)
{
	address_index_init(&indexed->by_start, indexed->entries, indexed->count,
			   sizeof(*indexed->entries));
}

static struct error *create_table(const struct elf_file *elf, const struct elf_file *debug,
				  bool include_debug_frame, struct cfi_table **out)
{
	scoped(cfi_table) struct cfi_table *table = NEW(struct cfi_table);
	struct indexed_section *debug_frame = &table->sections[DEBUG_FRAME];

	table->entry_point = elf->entry;
	TRY(load_eh_frame(elf, &table->sections[EH_FRAME]));
	if (include_debug_frame && !load_debug_frame(elf, elf, debug_frame) && debug)
		load_debug_frame(elf, debug, debug_frame);
	index_by_start(&table->sections[EH_FRAME]);
	index_by_start(debug_frame);
	*out = TAKE(table);
	return nullptr;
}

struct error *cfi_table_create(const struct elf_file *elf, const struct elf_file *debug,
			       struct cfi_table **out)
{
	return create_table(elf, debug, true, out);
}

struct error *cfi_table_create_from_eh_frame(const struct elf_file *elf, struct cfi_table **out)
{
	return create_table(elf, nullptr, false, out);
}

void cfi_table_destroy(struct cfi_table *table)
{
	if (!table)
		return;
	for (int i = 0; i < SECTION_COUNT; i++) {
		buffer_release(&table->sections[i].content);
		buffer_release(&table->sections[i].index);
		address_index_deinit(&table->sections[i].by_start);
	}
	free(table);
}

static bool find_fde_in_section(const struct indexed_section *indexed, uint64_t address,
				struct fde *out)
{
	size_t count = address_index_count_up_to(&indexed->by_start, address - indexed->start_base);

	if (!count)
		return false;

	const struct index_entry *entry = &indexed->entries[count - 1];

	out->cie.source = nullptr;
	/* An empty function may share its address with the next one. */
	for (int tries = 0; tries < 4; tries++, entry--) {
		if (!fde_parse(&indexed->section, indexed->fde_base + entry->fde, out))
			return false;
		if (out->size || entry == indexed->entries)
			break;
	}
	return address >= out->start && address - out->start < out->size;
}

bool cfi_table_find(const struct cfi_table *table, uint64_t address, struct fde *out)
{
	return find_fde_in_section(&table->sections[EH_FRAME], address, out) ||
	       find_fde_in_section(&table->sections[DEBUG_FRAME], address, out);
}

bool cfi_table_find_function_start(const struct cfi_table *table, uint64_t address, uint64_t *start)
{
	struct fde fde;

	if (!cfi_table_find(table, address, &fde))
		return false;
	*start = fde.start;
	return true;
}

uint64_t cfi_table_get_entry_point(const struct cfi_table *table)
{
	return table->entry_point;
}
