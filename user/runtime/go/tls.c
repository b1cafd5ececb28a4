#include "runtime/go/tls.h"

#include "base/log.h"
#include "base/reader.h"

/* Decodes the first instruction of setg_gcc. */
static struct go_settings decode_x86_64_tls_access(struct reader code, uint64_t address)
{
	enum { LOAD_SIZE = 7 };

	/* mov %rdi, %fs:OFFSET or mov $OFFSET, %rax */
	if (reader_skip_prefix(&code, "\x64\x48\x89\x3c\x25") ||
	    reader_skip_prefix(&code, "\x48\xc7\xc0"))
		return (struct go_settings){.tls_offset = (int32_t)reader_read_u32(&code)};
	if (reader_skip_prefix(&code, "\x48\x8b\x05")) /* mov DISTANCE(%rip), %rax */
		return (struct go_settings){.tls_offset_address = address + LOAD_SIZE +
								  (int32_t)reader_read_u32(&code)};
	return (struct go_settings){0};
}

/* Decodes the offset that load_g puts in x27 after reading the thread pointer. */
static struct go_settings decode_arm64_tls_access(struct reader code, uint64_t address)
{
	struct go_settings settings = {0};

	for (; reader_get_remaining(&code) && reader_read_u32(&code) != 0xd53bd040;
	     address += 4) /* mrs */
		;
	for (int i = 0; i < 2; i++) {
		uint32_t word = reader_read_u32(&code);
		uint32_t pages = (word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3);

		address += 4;
		if ((word & 0xdfc0001f) == 0xd280001b) /* movz or movk */
			settings.tls_offset |= (int64_t)(word >> 5 & 0xffff)
					       << (word >> 21 & 1) * 16;
		else if ((word & 0x9f00001f) == 0x9000001b) /* adrp */
			settings.tls_offset_address =
				(address & ~0xfffULL) + (int32_t)(pages << 11) * 2LL;
		else if ((word & 0xffc003ff) == 0xf940037b) /* ldr x27, [x27, #OFFSET] */
			settings.tls_offset_address += (word >> 10 & 0xfff) * 8ULL;
	}
	return settings;
}

struct go_settings go_tls_find(const struct elf_file *elf, const struct go_table *table)
{
	enum { CODE_SIZE = 64 };
	bool is_arm64 = elf->machine == EM_AARCH64;
	scoped(buffer) struct buffer code = {0};
	struct go_function function;

	if (!go_table_find_by_name(table, is_arm64 ? "runtime.load_g" : "setg_gcc", GO_ASSEMBLY,
				   &function) ||
	    log_debug_error(elf_file_read_at_address(elf, function.start, CODE_SIZE, &code)))
		return (struct go_settings){0};
	return (is_arm64 ? decode_arm64_tls_access : decode_x86_64_tls_access)(
		reader_make(code.data, code.size), function.start);
}
