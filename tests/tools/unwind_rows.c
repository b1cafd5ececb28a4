/*
 * unwind_rows FILE
 *
 * Compares our CFI rows with libdw's, at the first and last address of every row of every FDE, and
 * checks that neither covers what the other does not. Prints counts as JSON.
 */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "live_code.h"
#include "unwind/arch.h"
#include "unwind/cfi/program.h"

struct counts {
	uint64_t functions, rows, differences;
};

static bool is_same_expression(const struct row *row, int32_t offset, const Dwarf_Op *first)
{
	struct reader code = reader_make(row->expressions + offset, 16);

	reader_read_uleb(&code);
	return reader_read_u8(&code) == first->atom;
}

static bool is_same_cfa(const struct row *row, Dwarf_Frame *frame)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) || !count)
		return row->cfa_register == CFA_UNDEFINED;
	if (row->cfa_register == CFA_IS_EXPRESSION)
		return is_same_expression(row, row->cfa_expression, ops);
	return count == 1 && ops->atom == DW_OP_bregx && ops->number == row->cfa_register &&
	       (int64_t)ops->number2 == row->cfa_offset;
}

static bool is_same_rule(const struct row *row, Dwarf_Frame *frame, unsigned number, bool is_sp)
{
	struct register_rule rule = row->rules[number];
	Dwarf_Op scratch[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, (int)number, scratch, &ops, &count))
		return false;

	bool is_value = count && ops[count - 1].atom == DW_OP_stack_value;

	/* libdw's defaults for registers without a rule are its own, and some are wrong. */
	if (!(row->changed & REGISTER_BIT(number)))
		return !count || (is_sp && is_value && count == 2);
	if (!count)
		return rule.kind == REGISTER_UNDEFINED && ops;
	switch (rule.kind) {
	case REGISTER_AT_OFFSET:
	case REGISTER_IS_OFFSET:
		return ops->atom == DW_OP_call_frame_cfa &&
		       is_value == (rule.kind == REGISTER_IS_OFFSET) &&
		       (count - is_value == 1 ? 0 : (int64_t)ops[1].number) == rule.value;
	case REGISTER_IN_REGISTER:
		return ops->atom == DW_OP_regx &&
		       MIN(ops->number, REGISTER_COUNT) == (unsigned)rule.value;
	case REGISTER_AT_EXPRESSION:
	case REGISTER_IS_EXPRESSION:
		return count > 1 && is_value == (rule.kind == REGISTER_IS_EXPRESSION) &&
		       is_same_expression(row, rule.value, ops + 1);
	default:
		return false;
	}
}

static bool is_same_row(const struct arch *arch, const struct fde *fde, uint64_t address,
			Dwarf_Frame *frame)
{
	struct row row;
	bool is_signal_frame;
	int return_register = dwarf_frame_info(frame, nullptr, nullptr, &is_signal_frame);

	if (!cfi_program_run(fde, address, &row) || return_register != row.return_register ||
	    is_signal_frame != row.is_signal_frame || !is_same_cfa(&row, frame))
		return false;
	for (unsigned number = 0; number <= arch->pc; number++)
		if (!is_same_rule(&row, frame, number, number == arch->sp))
			return false;
	return true;
}

static void report_difference(struct counts *counts, uint64_t address)
{
	if (counts->differences++ < 10)
		fprintf(stderr, "different at %#" PRIx64 "\n", address);
}

static void compare_function(const struct arch *arch, Dwarf_CFI *libdw_cfi, const struct fde *fde,
			     struct counts *counts)
{
	counts->functions++;
	for (Dwarf_Addr address = fde->start, end; address < fde->start + fde->size;
	     address = end) {
		scoped(memory) Dwarf_Frame *frame = nullptr;

		if (dwarf_cfi_addrframe(libdw_cfi, address, &frame)) {
			report_difference(counts, address);
			return;
		}
		/* libdw's start address is wrong after restore_state. */
		dwarf_frame_info(frame, nullptr, &end, nullptr);
		counts->rows++;
		if (!is_same_row(arch, fde, address, frame) ||
		    !is_same_row(arch, fde, end - 1, frame))
			report_difference(counts, address);
	}
}

static void compare_range(const struct arch *arch, const struct cfi_table *table,
			  Dwarf_CFI *libdw_cfi, uint64_t start, uint64_t size,
			  struct counts *counts)
{
	enum { GAP_STEP = 16 };

	struct fde fde;

	for (uint64_t address = start; address < start + size; address++) {
		scoped(memory) Dwarf_Frame *frame = nullptr;

		if (cfi_table_find(table, address, &fde)) {

			compare_function(arch, libdw_cfi, &fde, counts);
			address = fde.start + fde.size - 1;
		} else if (address % GAP_STEP == 0 &&
			   !dwarf_cfi_addrframe(libdw_cfi, address, &frame)) {
			report_difference(counts, address);
		}
	}
}

int main(int argc, char **argv)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(cfi_table) struct cfi_table *table = nullptr;

	struct counts counts = {0};

	if (argc != 2)
		errx(2, "usage: unwind_rows FILE");
	exit_on_error(elf_file_open(open(argv[1], O_RDONLY), &elf));
	exit_on_error(cfi_table_create(elf, nullptr, &table));
	elf_version(EV_CURRENT);

	Elf *libelf_file = elf_begin(elf->fd, ELF_C_READ_MMAP, nullptr);
	Dwarf_CFI *libdw_cfi = dwarf_getcfi_elf(libelf_file);

	if (!libdw_cfi)
		errx(1, "libdw: %s", dwarf_errmsg(-1));
	vector_for_each(section, &elf->sections)
		if (section->sh_flags & SHF_EXECINSTR)
			compare_range(get_file_arch(elf), table, libdw_cfi, section->sh_addr,
				      section->sh_size, &counts);
	vector_for_each(segment, &elf->segments)
		if (!elf->sections.count && segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			compare_range(get_file_arch(elf), table, libdw_cfi, segment->p_vaddr,
				      segment->p_filesz, &counts);
	printf("{\"functions\": %" PRIu64 ", \"rows\": %" PRIu64 ", \"differences\": %" PRIu64
	       "}\n",
	       counts.functions, counts.rows, counts.differences);
	dwarf_cfi_end(libdw_cfi);
	elf_end(libelf_file);
	return 0;
}
