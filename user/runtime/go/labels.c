#include "runtime/go/labels.h"

#include "base/log.h"
#include "base/reader.h"

/* The range of g.labels. It excludes the stack slots that the same function stores to. */
constexpr uint32_t MIN_LABELS_OFFSET = 256;
constexpr uint32_t MAX_LABELS_OFFSET = 1024;

/* Returns the offset if `code` starts with a store of the first argument, or 0. */
static uint32_t decode_store(struct reader code, bool is_arm64)
{
	if (is_arm64) {
		uint32_t word = reader_read_u32(&code);

		/* str x0, [xN, #OFFSET] */
		return (word & 0xffc0001f) == 0xf9000000 ? (word >> 10 & 0xfff) * 8 : 0;
	}

	uint32_t opcode = reader_read_unsigned(&code, 3);

	/* mov %rax, OFFSET(%REGISTER) */
	return (opcode & 0xf8fffe) == 0x808948 ? reader_read_u32(&code) : 0;
}

/* The linker drops this function from a program that sets no labels. */
static uint32_t find_labels_offset(const struct elf_file *elf, const struct go_table *table)
{
	constexpr size_t MAX_CODE_SIZE = 256;
	bool is_arm64 = elf->machine == EM_AARCH64;
	scoped(buffer) struct buffer bytes = {};
	struct go_function function;

	if (!go_table_find_by_name(table, "runtime/pprof.runtime_setProfLabel", 0, &function) ||
	    log_debug_error(elf_file_read_at_address(
		    elf, function.start, MIN(function.end - function.start, MAX_CODE_SIZE),
		    &bytes)))
		return 0;
	for (struct reader code = reader_make(bytes.data, bytes.size); reader_get_remaining(&code);
	     reader_read_bytes(&code, is_arm64 ? 4 : 1)) {
		uint32_t offset = decode_store(code, is_arm64);

		if (offset >= MIN_LABELS_OFFSET && offset < MAX_LABELS_OFFSET && offset % 8 == 0)
			return offset;
	}
	return 0;
}

void go_labels_find_layout(const struct elf_file *elf, const struct go_table *table,
			   struct go_settings *settings)
{
	struct go_function function;

	settings->labels_offset = find_labels_offset(elf, table);
	/* Go 1.24 moved the labels to a slice, and added this function to every program. */
	settings->labels_are_in_map =
		settings->labels_offset &&
		!go_table_find_by_name(table, "runtime.getGCMaskOnDemand", 0, &function);
}
