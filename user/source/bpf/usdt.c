#include "source/bpf/usdt.h"

#include <ctype.h>

#include "base/reader.h"

enum { NOTE_TYPE_STAPSDT = 3, ARM64_SP_INDEX = 31 };

/* In the order of pt_regs. Each entry has the names of a register's low 8, 4, 2 and 1 bytes. */
static const char *const x86_registers[][4] = {
	{"r15", "r15d", "r15w", "r15b"}, {"r14", "r14d", "r14w", "r14b"},
	{"r13", "r13d", "r13w", "r13b"}, {"r12", "r12d", "r12w", "r12b"},
	{"rbp", "ebp", "bp", "bpl"},	 {"rbx", "ebx", "bx", "bl"},
	{"r11", "r11d", "r11w", "r11b"}, {"r10", "r10d", "r10w", "r10b"},
	{"r9", "r9d", "r9w", "r9b"},	 {"r8", "r8d", "r8w", "r8b"},
	{"rax", "eax", "ax", "al"},	 {"rcx", "ecx", "cx", "cl"},
	{"rdx", "edx", "dx", "dl"},	 {"rsi", "esi", "si", "sil"},
	{"rdi", "edi", "di", "dil"},	 [19] = {"rsp", "esp", "sp", "spl"},
};

/* Advances `*text` past `prefix`. Returns false if `*text` does not start with it. */
static bool skip_prefix(const char **text, const char *prefix)
{
	size_t length = strlen(prefix);

	if (strncmp(*text, prefix, length) != 0)
		return false;
	*text += length;
	return true;
}

static bool parse_integer(const char **text, __s64 *out)
{
	char *end;

	if (!isdigit((unsigned char)(*text)[**text == '-']))
		return false;
	*out = (__s64)strtoull(*text, &end, 0);
	*text = end;
	return true;
}

static bool parse_x86_register(const char **text, __u8 *out)
{
	if (!skip_prefix(text, "%"))
		return false;

	size_t length = strcspn(*text, ",) ");

	for (size_t i = 0; i < ARRAY_SIZE(x86_registers); i++)
		for (size_t j = 0; j < ARRAY_SIZE(*x86_registers) && x86_registers[i][j]; j++)
			if (strlen(x86_registers[i][j]) == length &&
			    skip_prefix(text, x86_registers[i][j])) {
				*out = i;
				return true;
			}
	return false;
}

/* Accepts $CONSTANT, %REGISTER and DISPLACEMENT(%BASE,%INDEX,SCALE). */
static bool parse_x86_operand(const char **text, struct probe_argument *out)
{
	__s64 scale = 1;

	if (skip_prefix(text, "$"))
		return parse_integer(text, &out->displacement);
	if (**text == '%')
		return parse_x86_register(text, &out->base_register);
	out->kind = PROBE_ARGUMENT_MEMORY;
	parse_integer(text, &out->displacement);
	if (!skip_prefix(text, "(") ||
	    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a NUL follows the prefix */
	    (**text != ',' && !parse_x86_register(text, &out->base_register)))
		return false;
	if (skip_prefix(text, ",") && (!parse_x86_register(text, &out->index_register) ||
				       (skip_prefix(text, ",") && !parse_integer(text, &scale))))
		return false;
	out->index_shift = __builtin_ctzg((uint64_t)scale, 0);
	return skip_prefix(text, ")");
}

static bool parse_arm64_register(const char **text, __u8 *out)
{
	__s64 number = ARM64_SP_INDEX;

	if (!skip_prefix(text, "sp") &&
	    !((skip_prefix(text, "x") || skip_prefix(text, "w")) && parse_integer(text, &number)))
		return false;
	*out = number;
	return number >= 0 && number <= ARM64_SP_INDEX;
}

/* Accepts CONSTANT, REGISTER and [BASE, DISPLACEMENT]. */
static bool parse_arm64_operand(const char **text, struct probe_argument *out)
{
	if (!skip_prefix(text, "["))
		return parse_integer(text, &out->displacement) ||
		       parse_arm64_register(text, &out->base_register);
	out->kind = PROBE_ARGUMENT_MEMORY;
	if (!parse_arm64_register(text, &out->base_register))
		return false;
	if (skip_prefix(text, ",")) {
		*text += strspn(*text, " #");
		if (!parse_integer(text, &out->displacement))
			return false;
	}
	return skip_prefix(text, "]");
}

/* The operand occupies `text` up to `end`, and may start with "SIZE@". */
static struct probe_argument parse_argument(uint16_t machine, const char *text, const char *end)
{
	struct probe_argument argument = {.kind = PROBE_ARGUMENT_VALUE,
					  .base_register = PROBE_NO_REGISTER,
					  .index_register = PROBE_NO_REGISTER};
	__s64 size = 8;

	if (memchr(text, '@', end - text) &&
	    !(parse_integer(&text, &size) && skip_prefix(&text, "@")))
		return (struct probe_argument){};
	if (!size || size < -8 || size > 8)
		return (struct probe_argument){};
	argument.size = llabs(size);
	argument.is_signed = size < 0;

	bool is_valid = machine == EM_X86_64 ? parse_x86_operand(&text, &argument) :
					       parse_arm64_operand(&text, &argument);

	return is_valid && text == end ? argument : (struct probe_argument){};
}

void usdt_parse_arguments(uint16_t machine, const char *text, struct probe_argument_list *out)
{
	*out = (struct probe_argument_list){};
	for (size_t i = 0; i < MAX_PROBE_ARGUMENTS && *(text += strspn(text, " ")); i++) {
		const char *end = text + strcspn(text, " [");

		if (*end == '[')
			end += strcspn(end, "]");
		end += strcspn(end, " ");
		out->arguments[i] = parse_argument(machine, text, end);
		text = end;
	}
}

static bool matches_probe_name(const char *actual, const char *requested)
{
	for (; *requested; requested++)
		if (*actual == *requested)
			actual++;
		else if (*requested != '-' || !skip_prefix(&actual, "__"))
			return false;
	return !*actual;
}

struct error *usdt_find_sites(const struct elf_file *elf, const char *provider, const char *name,
			      probe_sites *out)
{
	const Elf64_Shdr *section = elf_file_find_section(elf, ".note.stapsdt");
	const Elf64_Shdr *base = elf_file_find_section(elf, ".stapsdt.base");
	scoped(buffer) struct buffer bytes = {};

	if (!section)
		return nullptr;
	TRY(elf_file_read_section(elf, section, &bytes));
	for (struct reader notes = reader_make(bytes.data, bytes.size);
	     reader_get_remaining(&notes);) {
		uint64_t owner_size = reader_read_u32(&notes);
		uint64_t descriptor_size = reader_read_u32(&notes);
		uint32_t type = reader_read_u32(&notes);
		struct reader owner = reader_read_slice(&notes, roundup(owner_size, 4));
		struct reader note = reader_read_slice(&notes, roundup(descriptor_size, 4));
		uint64_t address = reader_read_u64(&note);
		uint64_t linked_base = reader_read_u64(&note);
		uint64_t semaphore = reader_read_u64(&note);
		const char *actual_provider = reader_read_string(&note);
		const char *actual_name = reader_read_string(&note);
		const char *arguments = reader_read_string(&note);
		/* Prelinking moves the code without updating the notes. */
		uint64_t bias = base && linked_base ? base->sh_addr - linked_base : 0;

		/* The linker stores 0 as the address of a site in discarded code. */
		if (note.failed || !address || type != NOTE_TYPE_STAPSDT ||
		    !reader_skip_prefix(&owner, "stapsdt") ||
		    strcmp(actual_provider, provider) != 0 ||
		    !matches_probe_name(actual_name, name))
			continue;

		struct probe_site site = {.address = address + bias,
					  .semaphore_address = semaphore ? semaphore + bias : 0};

		usdt_parse_arguments(elf->machine, arguments, &site.arguments);
		vector_push(out, site);
	}
	return nullptr;
}
