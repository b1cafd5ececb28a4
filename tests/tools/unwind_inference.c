/*
 * unwind_inference FILE [STRIDE]
 *
 * Compares the rows inferred from machine code with the file's own CFI, at the instructions of
 * every STRIDE-th function. Prints the counts as JSON; with UNWIND_VERBOSE set, each miss on
 * stderr.
 */
#include "live_code.h"
#include "unwind/arch.h"
#include "unwind/cfi/program.h"
#include "unwind/inference/inference.h"

struct counts {
	uint64_t right, wrong, none, incomparable;
	uint64_t wrong_unchecked; /* wrong although certain, so that no caller check applies */
};

struct memory_source {
	struct code_source source;
	struct buffer text;
	uint64_t address;
};

static enum lookup read_text(struct code_source *source, const struct code_region *region,
			     uint64_t address, size_t size, uint8_t *out)
{
	const struct memory_source *memory = container_of(source, struct memory_source, source);
	uint64_t first = MAX(address, memory->address);
	uint64_t end = MIN(address + size, memory->address + memory->text.size);

	memset(out, 0, size);
	if (first < end)
		memcpy(out + (first - address), memory->text.data + (first - memory->address),
		       end - first);
	return LOOKUP_FOUND;
}

/* A register that is saved but still intact may be described either way. */
static bool has_same_rule(const struct row *left, const struct row *right, unsigned number)
{
	return !row_has_rule(left, number, REGISTER_AT_OFFSET) ||
	       !row_has_rule(right, number, REGISTER_AT_OFFSET) ||
	       left->rules[number].value == right->rules[number].value;
}

static void compare_row(struct code *code, const struct fde *fde, uint64_t pc, bool is_return,
			struct counts *counts)
{
	unsigned fp = code->arch->fp;
	struct row expected, inferred;
	const char *miss = nullptr;

	if (!cfi_program_run(fde, pc - is_return, &expected) || row_is_root(&expected) ||
	    expected.is_signal_frame)
		return;

	code->budget = CODE_BUDGET;

	bool is_found = infer_row(code, pc, is_return, &inferred);

	if (is_found && inferred.cfa_register == fp && expected.cfa_register != fp &&
	    row_has_rule(&expected, fp, REGISTER_AT_OFFSET) &&
	    has_same_rule(&expected, &inferred, fp) &&
	    row_has_rule(&inferred, fp, REGISTER_AT_OFFSET) &&
	    (arch_has_link_register(code->arch) ||
	     inferred.cfa_offset <= 2 * code->arch->word_size)) {
		/* If the CFI is relative to sp, a frame pointer points to its own saved value. */
		expected.cfa_register = fp;
		expected.cfa_offset = -expected.rules[fp].value;
	}
	if (!is_found) {
		counts->none++;
		miss = "none";
	} else if (inferred.cfa_register != expected.cfa_register || inferred.is_cfa_saved) {
		counts->incomparable++;
	} else if (inferred.cfa_offset == expected.cfa_offset &&
		   has_same_rule(&expected, &inferred, fp) &&
		   has_same_rule(&expected, &inferred, code->arch->return_register)) {
		counts->right++;
	} else {
		counts->wrong++;
		counts->wrong_unchecked += inferred.certainty == ROW_CERTAIN;
		miss = inferred.certainty == ROW_CERTAIN ? "wrong_unchecked" : "wrong";
	}
	if (miss && getenv("UNWIND_VERBOSE"))
		fprintf(stderr, "%s %s %" PRIx64 " in %" PRIx64 ": got %d, expected %d\n", miss,
			is_return ? "return" : "leaf", pc, fde->start,
			*miss == 'w' ? inferred.cfa_offset : 0, expected.cfa_offset);
}

/* Hand-written functions may move sp without a CFI directive; their rows are no reference. */
static bool has_undescribed_sp_change(struct code *code, const struct fde *fde)
{
	unsigned sp = code->arch->sp;
	struct instruction instruction;
	struct row before, after;

	for (uint64_t pc = fde->start; pc - fde->start < fde->size; pc += instruction.size) {
		code->budget = CODE_BUDGET;
		code_decode(code, pc, &instruction);
		for (int i = 0; i < instruction.effect_count; i++) {
			const struct effect *effect = &instruction.effects[i];

			if (effect->kind == EFFECT_SET && effect->number == sp &&
			    effect->base == sp && effect->offset < 0 &&
			    cfi_program_run(fde, pc, &before) &&
			    cfi_program_run(fde, pc + instruction.size, &after) &&
			    before.cfa_register == sp && after.cfa_register == sp &&
			    before.cfa_offset == after.cfa_offset)
				return true;
		}
	}
	return false;
}

static void compare_function(struct code *code, const struct fde *fde, struct counts counts[2])
{
	struct instruction instruction;

	for (uint64_t pc = fde->start; pc - fde->start < fde->size; pc += instruction.size) {
		code->budget = CODE_BUDGET;
		code_decode(code, pc, &instruction);
		/* The last of the zeros that pad a PLT entry decodes as an instruction. */
		bool is_zero_padding =
			instruction.size == 2 && code_matches(code, pc - 1, "\0\0", 2);

		if (instruction.flow != FLOW_PADDING && instruction.flow != FLOW_STOP &&
		    !is_zero_padding)
			compare_row(code, fde, pc, false, &counts[0]);
		if (flow_is_call(instruction.flow))
			compare_row(code, fde, pc + instruction.size, true, &counts[1]);
	}
}

int main(int argc, char **argv)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(cfi_table) struct cfi_table *table = nullptr;
	struct memory_source memory = {.source.read_code = read_text};
	struct counts counts[2] = {0};
	long stride = argc > 2 ? strtol(argv[2], nullptr, 10) : 1, functions = 0;

	struct code code;
	struct fde fde;

	if (argc < 2 || stride < 1)
		errx(2, "usage: unwind_inference FILE [STRIDE]");
	exit_on_error(elf_file_open(open(argv[1], O_RDONLY), &elf));
	exit_on_error(cfi_table_create(elf, nullptr, &table));
	vector_for_each(segment, &elf->segments) {
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
			memory.address = segment->p_vaddr;
			exit_on_error(elf_file_read(elf, segment->p_offset, segment->p_filesz,
						    &memory.text));
		}
	}

	struct code_region region = {.start = memory.address,
				     .end = memory.address + memory.text.size};

	code_init(&code, get_file_arch(elf), &memory.source, &region);
	for (uint64_t address = region.start; address < region.end; address++) {
		if (!cfi_table_find(table, address, &fde))
			continue;
		if (functions++ % stride == 0 && !has_undescribed_sp_change(&code, &fde))
			compare_function(&code, &fde, counts);
		address = fde.start + fde.size - 1;
	}
	for (int i = 0; i < 2; i++)
		printf("%s\"%s\": {\"right\": %" PRIu64 ", \"wrong\": %" PRIu64
		       ", \"wrong_unchecked\": %" PRIu64 ", \"none\": %" PRIu64
		       ", \"incomparable\": %" PRIu64 "}%s",
		       i ? ", " : "{", i ? "returns" : "leaves", counts[i].right, counts[i].wrong,
		       counts[i].wrong_unchecked, counts[i].none, counts[i].incomparable,
		       i ? "}\n" : "");
	buffer_release(&memory.text);
	return 0;
}
