/* A process with a file, some JIT code and a stack, for the unwinder's tests and fuzzers. */
#pragma once

#include <dwarf.h>

#include "unwind/arch.h"

enum {
	/* ELF addresses, which are also offsets in the image. */
	TEXT = 0x1000,
	TEXT_SIZE = 0x1000,
	EH_FRAME_HEADER = TEXT + TEXT_SIZE,
	EH_FRAME = EH_FRAME_HEADER + 0x100,
	/* Process addresses. */
	BIAS = 0x400000,
	JIT = 0x700000,
	UNREADABLE = 0x800000,
	STACK = 0x10000000,
	STACK_SIZE = 4 * STACK_PAGE_SIZE,
};

/* A string's bytes, without its NUL, as two arguments. */
#define BYTES(text) text, sizeof(text) - 1

struct synthetic_process {
	struct code_source source;
	const struct arch *arch;
	struct elf_file elf;
	struct cfi_table *table;
	struct unwinder *unwinder;
	struct frame_unwinder *file_unwinder;
	struct frame_unwinder *jit_unwinder;
	enum lookup code_lookup;
	unsigned code_reads;
	uint64_t registers[REGISTER_COUNT]; /* in the order of unwind_input.registers */
	struct unwind_input input;
	struct stack_window windows[2];
	uint8_t stack[STACK_SIZE];
};

static inline enum lookup synthetic_find_region(struct code_source *source, uint64_t address,
						struct code_region *out)
{
	struct synthetic_process *process = container_of(source, struct synthetic_process, source);

	if (address - BIAS - TEXT < TEXT_SIZE)
		*out = (struct code_region){BIAS + TEXT, BIAS + TEXT + TEXT_SIZE,
					    BIAS,	 process->table,
					    .serial = 1, .unwinder = process->file_unwinder};
	else if (address - JIT < TEXT_SIZE)
		*out = (struct code_region){JIT, JIT + TEXT_SIZE, .serial = 2,
					    .unwinder = process->jit_unwinder};
	else if (address - UNREADABLE < TEXT_SIZE)
		*out = (struct code_region){UNREADABLE, UNREADABLE + TEXT_SIZE, .unreadable = true,
					    .serial = 3};
	else
		return LOOKUP_ABSENT;
	out->owner = process;
	return LOOKUP_FOUND;
}

static inline enum lookup synthetic_read_code(struct code_source *source,
					      const struct code_region *region, uint64_t address,
					      size_t size, uint8_t *out)
{
	struct synthetic_process *process = container_of(source, struct synthetic_process, source);
	uint64_t first = MAX(address, TEXT), end = MIN(address + size, TEXT + TEXT_SIZE);

	process->code_reads++;
	memset(out, 0, size);
	if (process->code_lookup != LOOKUP_FOUND)
		return process->code_lookup;
	if (first < end)
		memcpy(out + (first - address), process->elf.image.data + first, end - first);
	return LOOKUP_FOUND;
}

static inline void synthetic_write_code(struct synthetic_process *process, uint64_t address,
					const void *code, size_t size)
{
	memcpy(process->elf.image.data + address, code, size);
}

static inline struct synthetic_process *synthetic_process_create(enum unwind_arch arch)
{
	static const struct arch *const arches[] = {&arch_x86_64, &arch_x86_32, &arch_arm64};
	struct synthetic_process *process = NEW(struct synthetic_process);

	process->source = (struct code_source){synthetic_find_region, synthetic_read_code};
	process->arch = arches[arch];
	process->elf = (struct elf_file){.fd = -1, .is_64_bit = arch != UNWIND_X86_32};
	process->unwinder = unwinder_create();
	process->windows[0] = (struct stack_window){STACK, STACK_SIZE, process->stack};
	process->input = (struct unwind_input){arch, process->registers,
					       .windows = process->windows, .window_count = 1};
	memset(buffer_extend(&process->elf.image, EH_FRAME), 0, EH_FRAME);
	/* A header without a search table. */
	synthetic_write_code(process, EH_FRAME_HEADER,
			     (uint8_t[]){1, DW_EH_PE_udata4, DW_EH_PE_omit, DW_EH_PE_omit}, 4);
	synthetic_write_code(process, EH_FRAME_HEADER + 4, &(uint32_t){EH_FRAME}, 4);
	return process;
}

static inline void synthetic_process_destroy(struct synthetic_process *process)
{
	cfi_table_destroy(process->table);
	unwinder_destroy(process->unwinder);
	buffer_release(&process->elf.image);
	buffer_release(&process->elf.section_names);
	vector_deinit(&process->elf.segments);
	vector_deinit(&process->elf.sections);
	free(process);
}
DEFINE_SCOPED(synthetic_process)

/* Adds an FDE with a CIE of its own, which describes the state just after a call. */
static inline void synthetic_add_fde(struct synthetic_process *process, uint32_t start,
				     uint32_t size, const void *program, size_t program_size,
				     bool is_signal_frame)
{
	const struct arch *arch = process->arch;
	struct buffer *out = &process->elf.image;
	uint8_t pushed = arch_get_call_push_size(arch);
	uint8_t cie[] = {20,
			 0,
			 0,
			 0,
			 0,
			 0,
			 0,
			 0,
			 1,
			 'z',
			 'R',
			 is_signal_frame ? 'S' : 'B',
			 0,
			 1,
			 0x80 - arch->word_size,
			 arch->return_register,
			 1,
			 DW_EH_PE_udata4,
			 DW_CFA_def_cfa,
			 arch->sp,
			 pushed,
			 pushed ? DW_CFA_offset | arch->pc : 0,
			 !!pushed,
			 0};
	uint32_t head[] = {13 + program_size, sizeof(cie) + 4, start, size};

	buffer_append(out, cie, sizeof(cie));
	buffer_append(out, head, sizeof(head));
	buffer_append_char(out, 0);
	buffer_append(out, program, program_size);
}

/* Loads the table from what has been added to the image. */
static inline void synthetic_load_table(struct synthetic_process *process)
{
	struct elf_file *elf = &process->elf;

	elf->status.st_size = (off_t)elf->image.size;
	vector_push(&elf->segments,
		    (Elf64_Phdr){PT_LOAD, PF_X, TEXT, TEXT, .p_filesz = elf->image.size - TEXT});
	vector_push(&elf->segments,
		    (Elf64_Phdr){PT_GNU_EH_FRAME, 0, EH_FRAME_HEADER, EH_FRAME_HEADER,
				 .p_filesz = EH_FRAME - EH_FRAME_HEADER});
	if (cfi_table_create(elf, nullptr, &process->table))
		abort();
}

/* `number` is the architecture's DWARF register number. */
static inline void synthetic_set_register(struct synthetic_process *process, unsigned number,
					  uint64_t value)
{
	const uint8_t *indices = process->arch->input_indices;

	process->registers[indices ? indices[number] : number] = value;
}

static inline struct unwind_result synthetic_unwind_stack(struct synthetic_process *process,
							  uint64_t pc, uint64_t sp)
{
	if (!process->table)
		synthetic_load_table(process);
	synthetic_set_register(process, process->arch->pc, pc);
	synthetic_set_register(process, process->arch->sp, sp);
	return unwinder_run(process->unwinder, &process->input, &process->source);
}
