/* Unwinds arbitrary stacks, code, CFI and Go tables. Cached and uncached results must match. */
#include "../unit/synthetic_process.h"
#include "abi/go.h"
#include "go_tables.h"
#include "runtime/go/rule.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Most generated words point into the stack or a code region. */
static uint64_t read_word(struct reader *input)
{
	static const uint64_t bases[] = {0,	     STACK,	    BIAS + TEXT, JIT,
					 UNREADABLE, STACK + 0xf80, BIAS + TEXT, -0x80};
	uint8_t kind = reader_read_u8(input) % ARRAY_SIZE(bases);

	return bases[kind] + reader_read_u8(input) * (bases[kind] == STACK ? 4 : 1);
}

static void add_go_data(struct synthetic_process *process, struct reader input,
			struct go_stacks *stacks)
{
	__u64 *fields[] = {&stacks->system_sp, &stacks->bottom, &stacks->top,
			   &stacks->sp,	       &stacks->pc,	&stacks->link};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		*fields[i] = read_word(&input);
	buffer_append(&process->elf.image, &(uint32_t){0}, 4); /* ends .eh_frame */
	add_go_tables(input, TEXT, &process->elf);
	process->input.sections[SECTION_GO] = (struct section_view){stacks, sizeof(*stacks)};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum { FUNCTION_SIZE = 0x20, FUNCTIONS = 4, STACK_WORDS = 128 };
	struct reader input = reader_make(data, size);
	scoped(synthetic_process) struct synthetic_process *process =
		synthetic_process_create(reader_read_u8(&input) % 3);
	const struct arch *arch = process->arch;
	uint64_t pc = read_word(&input), sp = read_word(&input), absent = reader_read_u8(&input);
	struct reader code = reader_read_slice(&input, reader_read_u8(&input));

	synthetic_write_code(process, TEXT, code.at, reader_get_remaining(&code));

	scoped(memory) void *leaf_code = alloc_copy(process->elf.image.data + TEXT, LEAF_CODE_SIZE);

	process->input.leaf_code = absent & 0x20 ? nullptr : leaf_code;
	for (int i = 0, count = reader_read_u8(&input) % FUNCTIONS; i < count; i++) {
		uint8_t head = reader_read_u8(&input);
		struct reader program = reader_read_slice(&input, head % 32);

		synthetic_add_fde(process, TEXT + 2 * i * FUNCTION_SIZE, FUNCTION_SIZE, program.at,
				  reader_get_remaining(&program), head & 32);
	}
	synthetic_set_register(process, arch->fp, read_word(&input));
	synthetic_set_register(process, arch->return_register, read_word(&input));
	synthetic_set_register(process, __builtin_ctzll(arch->preserved), read_word(&input));
	process->elf.entry = read_word(&input) - BIAS;
	process->input.in_system_call = absent & 0x80;
	process->windows[0].absent = absent & 0x40 ? &absent : nullptr;
	for (size_t i = 0; i < STACK_WORDS; i++)
		memcpy(process->stack + i * arch->word_size, &(uint64_t){read_word(&input)},
		       arch->word_size);

	struct go_stacks go_stacks;

	if (reader_get_remaining(&input))
		add_go_data(process, input, &go_stacks);
	synthetic_load_table(process);

	scoped(go_table) struct go_table *go_table = go_table_create(&process->elf);
	struct go_unwinder go_unwinder = go_unwinder_make(go_table);

	process->file_unwinder = go_table ? &go_unwinder.base : nullptr;

	struct unwind_result cold = synthetic_unwind_stack(process, pc, sp);
	scoped(memory) void *frames = alloc_copy(cold.frames, cold.count * sizeof(*cold.frames));
	struct unwind_result warm = synthetic_unwind_stack(process, pc, sp);

	/* Only a cold run can spend its budget. */
	if (!cold.count || (cold.status != STACK_BAD_UNWIND_INFO && cold.count != warm.count) ||
	    memcmp(frames, warm.frames, MIN(cold.count, warm.count) * sizeof(*cold.frames)) != 0)
		abort();
	return 0;
}
