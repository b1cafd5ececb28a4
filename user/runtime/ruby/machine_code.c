#include "runtime/ruby/machine_code.h"

#include <Zydis/Zydis.h>

#include "base/log.h"
#include "base/reader.h"
#include "unwind/cfi/entry.h"
#include "unwind/cfi/table.h"

constexpr uint64_t MAX_SCANNED_SIZE = 8192;
constexpr size_t MAX_CALLEE_COUNT = 64;
/* vm_exec_core() contains every instruction's handler, and has at least twice this size. */
constexpr uint64_t MIN_CORE_SIZE = 8192;

typedef VECTOR(struct ruby_range) function_ranges;

static struct reader read_code(const struct elf_file *elf, struct ruby_range range,
			       struct buffer *storage)
{
	if (log_debug_error(elf_file_read_at_address(elf, range.start,
						     MIN(range.size, MAX_SCANNED_SIZE), storage)))
		return reader_make(nullptr, 0);
	return reader_make(storage->data, storage->size);
}

static void add_function(const struct cfi_table *table, uint64_t start, function_ranges *out)
{
	struct fde fde;

	if (out->count < MAX_CALLEE_COUNT && cfi_table_find(table, start, &fde) &&
	    fde.start == start)
		vector_push(out, (struct ruby_range){fde.start, fde.size});
}

/* Lists the targets of direct calls and jumps. Bytes that only resemble one lead to no function. */
static void list_callees(const struct elf_file *elf, const struct cfi_table *table,
			 struct ruby_range caller, function_ranges *out)
{
	scoped(buffer) struct buffer storage = {};
	struct reader code = read_code(elf, caller, &storage);

	for (uint64_t address = caller.start; reader_get_remaining(&code);) {
		if (elf->machine == EM_AARCH64) {
			uint32_t word = reader_read_u32(&code);

			if ((word & 0x7c000000) == 0x14000000) /* b or bl */
				add_function(table, address + ((int32_t)(word << 6) >> 4), out);
			address += 4;
		} else {
			bool is_branch = (reader_read_u8(&code) & 0xfe) == 0xe8; /* call or jmp */
			struct reader operand = code;

			if (is_branch)
				add_function(table,
					     address + 5 + (int32_t)reader_read_u32(&operand), out);
			address++;
		}
	}
}

/* rb_iseq_eval() calls vm_exec(), which calls vm_exec_core(), by far the largest at that depth. */
bool ruby_find_loop(const struct elf_file *elf, struct ruby_range iseq_eval,
		    uint64_t exported_vm_exec, struct ruby_interpreter *out)
{
	scoped(cfi_table) struct cfi_table *table = nullptr;
	scoped(vector) function_ranges candidates = {};
	scoped(vector) function_ranges callees = {};

	if (log_debug_error(cfi_table_create_from_eh_frame(elf, &table)))
		return false;
	if (exported_vm_exec)
		add_function(table, exported_vm_exec, &candidates);
	else
		list_callees(elf, table, iseq_eval, &candidates);
	vector_for_each(candidate, &candidates) {
		callees.count = 0;
		if (candidate->size < MAX_SCANNED_SIZE)
			list_callees(elf, table, *candidate, &callees);
		vector_for_each(callee, &callees) {
			if (callee->size > out->vm_exec_core.size) {
				out->vm_exec = *candidate;
				out->vm_exec_core = *callee;
			}
		}
	}
	return out->vm_exec_core.size >= MIN_CORE_SIZE;
}

/* The nonzero offsets of a function's loads, and its shift, up to its first return. */
struct flag_access {
	uint64_t offsets[2];
	size_t offset_count;
	uint64_t shift;
	size_t shift_count;
	bool has_return;
};

static void add_offset(struct flag_access *access, uint64_t offset)
{
	if (offset)
		access->offsets[access->offset_count++ % ARRAY_SIZE(access->offsets)] = offset;
}

static struct flag_access decode_x86_64_access(struct reader code)
{
	struct flag_access access = {};
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	while (!access.has_return && reader_get_remaining(&code) &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.at, reader_get_remaining(&code),
						   &instruction, operands)) &&
	       instruction.mnemonic != ZYDIS_MNEMONIC_CALL) {
		const ZydisDecodedOperand *source = &operands[1];

		reader_read_bytes(&code, instruction.length);
		access.has_return = instruction.mnemonic == ZYDIS_MNEMONIC_RET;
		if (instruction.operand_count_visible != 2)
			continue;
		if (source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    source->mem.base != ZYDIS_REGISTER_RIP)
			add_offset(&access, source->mem.disp.value);
		if (instruction.mnemonic == ZYDIS_MNEMONIC_SHR &&
		    source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			access.shift = source->imm.value.u;
			access.shift_count++;
		}
	}
	return access;
}

static struct flag_access decode_arm64_access(struct reader code)
{
	struct flag_access access = {};
	size_t load_count = 0;

	while (!access.has_return && reader_get_remaining(&code)) {
		uint32_t word = reader_read_u32(&code);

		access.has_return = word == 0xd65f03c0;
		/* ldr of any size. The first one's offset is part of a variable's address. */
		if ((word & 0x3fc00000) == 0x39400000 && load_count++)
			add_offset(&access, (word >> 10 & 0xfff) << (word >> 30));
		if ((word & 0x7f800000) == 0x53000000) { /* ubfx */
			access.shift = word >> 16 & 0x3f;
			access.shift_count++;
		}
	}
	return access;
}

/* Both offsets change between patch releases. */
void ruby_find_gc_flag(const struct elf_file *elf, struct ruby_range during_gc,
		       struct ruby_settings *out)
{
	scoped(buffer) struct buffer storage = {};
	struct reader code = read_code(elf, during_gc, &storage);
	struct flag_access access =
		elf->machine == EM_AARCH64 ? decode_arm64_access(code) : decode_x86_64_access(code);

	if (!access.has_return || access.offset_count != 2 || access.shift_count != 1 ||
	    access.offsets[0] > UINT16_MAX || access.offsets[1] > UINT8_MAX || access.shift >= 64)
		return;
	out->vm_objspace = access.offsets[0];
	out->objspace_gc_bit = access.offsets[1] * 8 + access.shift;
}
