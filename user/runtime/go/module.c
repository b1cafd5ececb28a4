#include "runtime/go/module.h"

#include "base/log.h"
#include "base/reader.h"

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

/* Words of runtime.moduledata. Each part is a slice: an address, a length and a capacity. */
enum {
	HEADER = 0,
	FIRST_SLICE = 1,
	SLICE_WORDS = 3,
	FUNCTION_SLICE = FIRST_SLICE + GO_FUNCTIONS * SLICE_WORDS,
	INDEX_SLICE = FUNCTION_SLICE + SLICE_WORDS,
	MIN_PC = 20,
	TEXT = 22,
	TEXT_END = 23,
	FIRST_FUNCTION_DATA_CANDIDATE = 38,
	MODULE_WORDS = FIRST_FUNCTION_DATA_CANDIDATE + GO_FUNCTION_DATA_CANDIDATES,
};

enum { MAX_HEADER_SIZE = 256, MAX_CANDIDATES = 16 };

static bool has_module_layout(const uint64_t *words)
{
	if (words[FIRST_SLICE] - words[HEADER] - 1 >= MAX_HEADER_SIZE ||
	    words[INDEX_SLICE] != words[FUNCTION_SLICE] || words[MIN_PC] < words[TEXT] ||
	    words[MIN_PC] >= words[TEXT_END])
		return false;
	for (int slice = FIRST_SLICE; slice <= INDEX_SLICE; slice += SLICE_WORDS)
		if (!words[slice + 1] || words[slice + 1] != words[slice + 2])
			return false;
	return true;
}

static bool read_module(const struct elf_file *elf, const uint64_t *words, struct go_module *out)
{
	scoped(buffer) struct buffer header = {0};

	if (log_debug_error(elf_file_read_at_address(elf, words[HEADER], 4, &header)))
		return false;

	struct reader reader = reader_make(header.data, header.size);
	uint32_t magic = reader_read_u32(&reader);

	out->is_since_1_20 = magic == MAGIC_1_20;
	out->function_count = words[INDEX_SLICE + 1] - 1;
	out->text = words[TEXT];
	memcpy(out->function_data_candidates, words + FIRST_FUNCTION_DATA_CANDIDATE,
	       sizeof(out->function_data_candidates));
	for (int part = 0; part < GO_PART_COUNT; part++)
		out->parts[part] = words[FIRST_SLICE + part * SLICE_WORDS];
	out->parts[GO_PART_COUNT] = words[FUNCTION_SLICE] + words[FUNCTION_SLICE + 1];
	for (int part = 0; part < GO_PART_COUNT; part++)
		if (out->parts[part] > out->parts[part + 1])
			return false;
	return magic == MAGIC_1_18 || magic == MAGIC_1_20;
}

static bool find_module_in_data(const struct elf_file *elf, const struct buffer *data,
				struct go_module *out)
{
	const uint64_t *words = (const uint64_t *)data->data;
	int candidate_count = 0;

	for (size_t i = 0; i + MODULE_WORDS <= data->size / sizeof(*words); i++)
		if (has_module_layout(words + i) && candidate_count++ < MAX_CANDIDATES &&
		    read_module(elf, words + i, out))
			return true;
	return false;
}

/* At a relocation's target, lld leaves zero in the file, and GNU ld for arm64 a wrong value. */
static void apply_relocations(const struct elf_file *elf, uint64_t address, struct buffer *data)
{
	const Elf64_Shdr *section =
		elf_file_find_section(elf, ".rela.dyn") ?: elf_file_find_section(elf, ".rela");
	uint32_t relative = elf->machine == EM_AARCH64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE;
	scoped(buffer) struct buffer table = {0};

	if (!section || log_debug_error(elf_file_read_section(elf, section, &table)))
		return;
	for (size_t i = 0; i < table.size / sizeof(Elf64_Rela); i++) {
		const Elf64_Rela *entry = (const Elf64_Rela *)table.data + i;
		uint64_t word = (entry->r_offset - address) / sizeof(uint64_t);

		if (ELF64_R_TYPE(entry->r_info) == relative && word < data->size / sizeof(uint64_t))
			((uint64_t *)data->data)[word] = entry->r_addend;
	}
}

/* Does not use .gopclntab, because an external linker may merge it into another section. */
bool go_module_find(const struct elf_file *elf, struct go_module *out)
{
	const Elf64_Shdr *section = elf_file_find_section(elf, ".go.module") ?:
					    elf_file_find_section(elf, ".noptrdata");
	scoped(buffer) struct buffer data = {0};

	if (!elf->is_64_bit || !section ||
	    log_debug_error(elf_file_read_section(elf, section, &data)))
		return false;
	if (elf->type == ET_DYN)
		apply_relocations(elf, section->sh_addr, &data);
	return find_module_in_data(elf, &data, out);
}
