/* Parses the input as .eh_frame_hdr, .eh_frame and .debug_frame. */
#include "../unit/synthetic_process.h"
#include "unwind/cfi/program.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum { HEADER_SIZE = 32, WITH_HEADER = 2, WITH_PREAMBLE = 4 };
	struct reader input = reader_make(data, size);
	uint8_t choices = reader_read_u8(&input);
	scoped(synthetic_process) struct synthetic_process *process =
		synthetic_process_create(choices & 1);
	struct reader header = reader_read_slice(&input, choices & WITH_HEADER ? HEADER_SIZE : 0);
	struct elf_file *elf = &process->elf;
	struct fde fde;
	struct row row;

	synthetic_write_code(process, EH_FRAME_HEADER, header.at, reader_get_remaining(&header));
	if (choices & WITH_PREAMBLE)
		synthetic_add_fde(process, TEXT, TEXT_SIZE, input.at, reader_get_remaining(&input),
				  false);
	buffer_append(&elf->image, input.at, reader_get_remaining(&input));
	buffer_append(&elf->section_names, ".debug_frame", sizeof(".debug_frame"));
	vector_push(&elf->sections, (Elf64_Shdr){.sh_type = SHT_PROGBITS,
						 .sh_offset = EH_FRAME,
						 .sh_size = elf->image.size - EH_FRAME});
	synthetic_load_table(process);
	for (uint64_t address = TEXT; address < EH_FRAME; address += 0x1ff)
		if (cfi_table_find(process->table, address, &fde))
			cfi_program_run(&fde, address, &row);
	return 0;
}
