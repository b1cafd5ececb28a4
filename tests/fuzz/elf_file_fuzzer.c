/* The headers, notes and sections of any file that a target maps, compressed sections included. */
#include "elf/elf_file.h"

enum { MAX_READS = 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_read(struct error *err, const struct buffer *content)
{
	if (!err && content->data[content->size])
		abort();
	error_destroy(err);
}

static struct error *read_sections_and_segments(struct buffer *image)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(buffer) struct buffer content = {0};

	TRY(elf_file_open_image(image, &elf));
	for (size_t i = 0; i < MIN(elf->sections.count, MAX_READS); i++) {
		const Elf64_Shdr *section = &elf->sections.items[i];

		elf_file_find_section(elf, elf_file_get_section_name(elf, section));
		check_read(elf_file_read_section(elf, section, &content), &content);
	}
	for (size_t i = 0; i < MIN(elf->segments.count, MAX_READS); i++) {
		const Elf64_Phdr *segment = &elf->segments.items[i];

		check_read(elf_file_read_at_address(elf, segment->p_vaddr + 1, segment->p_memsz,
						    &content),
			   &content);
	}
	return nullptr;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer image = {0};

	buffer_append(&image, data, size);
	error_destroy(read_sections_and_segments(&image));
	return 0;
}
