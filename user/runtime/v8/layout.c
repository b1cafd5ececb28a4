#include "runtime/v8/layout.h"

#include <stdio.h>

#include "base/log.h"
#include "base/reader.h"
#include "elf/elf_symbols.h"

/* The smallest V8 has over 10 MiB of code. Smaller files are spared a second read of symbols. */
constexpr uint64_t MIN_V8_CODE_SIZE = 8 << 20;
constexpr uint64_t MIN_BUILTINS_SIZE = 512 << 10;
constexpr size_t MIN_BYTECODE_COUNT = 180;

static const char CONSTANT_PREFIX[] = "v8dbg_";
static const char MAJOR_VERSION_SYMBOL[] = "_ZN2v88internal7Version6major_E";
static const char MINOR_VERSION_SYMBOL[] = "_ZN2v88internal7Version6minor_E";
static const char GET_VERSION_SYMBOL[] = "_ZN2v82V810GetVersionEv";
static const char BYTECODE_SIZES_SYMBOL[] =
	"_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";

/* Those of Node 20, 22, 24 and 26, in the order of the fields of struct v8_version. */
static const struct v8_version versions[] = {
	{11, 3, 3, 16, 48, 56, 32, 12, 32, false, false},
	{12, 4, 3, 8, 48, 52, 24, 12, 32, false, false},
	{13, 6, 3, 8, 52, 56, 24, 8, 48, true, false},
	{14, 6, 4, 8, 52, 56, 24, 8, 48, true, true},
};

/* A name that ends with '_' is a prefix: the C++ type after it differs between versions. */
static const char *const constant_names[V8_CONSTANT_COUNT] = {
	[V8_TAGGED_SIZE] = "TaggedSize",
	[V8_FUNCTION_SHARED] = "class_JSFunction__shared__",
	[V8_SHARED_NAME] = "class_SharedFunctionInfo__name_or_scope_info__",
	[V8_SHARED_SCRIPT] = "class_SharedFunctionInfo__script_",
	[V8_SHARED_LENGTH] = "class_SharedFunctionInfo__length__",
	[V8_SHARED_FLAGS] = "class_SharedFunctionInfo__flags__",
	[V8_BYTECODE_DATA] = "class_BytecodeArray__data__",
	[V8_DEOPT_INLINED_COUNT] = "DeoptimizationDataInlinedFunctionCountIndex",
	[V8_DEOPT_LITERALS] = "DeoptimizationDataLiteralArrayIndex",
	[V8_DEOPT_INLINING_POSITIONS] = "DeoptimizationDataInliningPositionsIndex",
	[V8_CODE_KIND_BASELINE] = "CodeKindBaseline",
	[V8_TYPE_SHARED_INFO] = "type_SharedFunctionInfo__",
	[V8_TYPE_SCOPE_INFO] = "type_ScopeInfo__",
	[V8_TYPE_SCRIPT] = "type_Script__",
	[V8_TYPE_DEBUG_INFO] = "type_DebugInfo__",
	[V8_TYPE_BYTECODE] = "type_BytecodeArray__",
	[V8_TYPE_INTERPRETER_DATA] = "type_InterpreterData__",
	[V8_TYPE_CODE] = "type_Code__",
	[V8_TYPE_INSTRUCTION_STREAM] = "type_InstructionStream__",
	[V8_FRAME_REGEXP] = "frametype_IrregexpFrame",
	[V8_FRAME_WASM] = "frametype_WasmFrame",
};

/* ELF addresses; 0 for a missing symbol. */
struct exports {
	bool has_public_api;
	uint64_t major_version;
	uint64_t minor_version;
	uint64_t constants[V8_CONSTANT_COUNT];
};

static bool matches_name(const char *name, const char *pattern)
{
	size_t length = strlen(pattern);

	return strncmp(name, pattern, length) == 0 && (pattern[length - 1] == '_' || !name[length]);
}

static void find_exports(const struct elf_symbols *symbols, struct exports *out)
{
	for (size_t i = 0; i < elf_symbols_get_count(symbols); i++) {
		Elf64_Sym symbol = elf_symbols_get(symbols, i);

		if (symbol.st_shndx == SHN_UNDEF || !symbol.st_name)
			continue;

		const char *name = symbols->names.data + symbol.st_name;

		out->has_public_api |= strcmp(name, GET_VERSION_SYMBOL) == 0;
		if (symbol.st_size != sizeof(uint32_t))
			continue;
		if (strcmp(name, MAJOR_VERSION_SYMBOL) == 0)
			out->major_version = symbol.st_value;
		if (strcmp(name, MINOR_VERSION_SYMBOL) == 0)
			out->minor_version = symbol.st_value;
		if (!matches_name(name, CONSTANT_PREFIX))
			continue;
		for (size_t index = 0; index < V8_CONSTANT_COUNT; index++)
			if (matches_name(name + strlen(CONSTANT_PREFIX), constant_names[index]))
				out->constants[index] = symbol.st_value;
	}
}

/* Returns 0 if `address` is not in the file, as for a zero-initialized variable. */
static uint32_t read_u32(const struct elf_file *elf, uint64_t address)
{
	scoped(buffer) struct buffer bytes = {};

	if (!address || !elf_file_find_segment_at(elf, address) ||
	    log_debug_error(elf_file_read_at_address(elf, address, sizeof(uint32_t), &bytes)))
		return 0;

	struct reader reader = reader_make(bytes.data, bytes.size);

	return reader_read_u32(&reader);
}

/* The builtins have no CFI, so they fill the largest gap between two FDEs. Needs no symbols. */
static void find_builtins(const struct elf_file *elf, struct v8_layout *out)
{
	const Elf64_Phdr *segment = elf_file_find_segment(elf, PT_GNU_EH_FRAME);
	scoped(buffer) struct buffer bytes = {};

	if (!segment ||
	    log_debug_error(elf_file_read(elf, segment->p_offset, segment->p_filesz, &bytes)))
		return;

	struct reader table = reader_make(bytes.data, bytes.size);
	uint64_t previous_start = UINT64_MAX, previous_fde = 0, fde_before_gap = 0;

	/* Version 1 with 32-bit relative entries, then the address of .eh_frame and the count. */
	if (!reader_skip_prefix(&table, "\x01\x1b\x03\x3b") || !reader_read_bytes(&table, 8))
		return;
	while (reader_get_remaining(&table)) {
		uint64_t start = segment->p_vaddr + (int32_t)reader_read_u32(&table);

		if (start > previous_start &&
		    start - previous_start > out->builtins_end - out->builtins_start) {
			out->builtins_start = previous_start;
			out->builtins_end = start;
			fde_before_gap = previous_fde;
		}
		previous_start = start;
		previous_fde = segment->p_vaddr + (int32_t)reader_read_u32(&table);
	}
	/* An FDE's code size follows its length, its CIE pointer and its start address. */
	out->builtins_start += read_u32(elf, fde_before_gap + 3 * sizeof(uint32_t));
	if (out->builtins_end < out->builtins_start + MIN_BUILTINS_SIZE)
		out->builtins_start = out->builtins_end = 0;
}

static bool may_be_bytecode_sizes(const Elf64_Sym *symbol)
{
	uint64_t count = symbol->st_size / V8_OPERAND_SCALE_COUNT;

	return ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT &&
	       symbol->st_size % V8_OPERAND_SCALE_COUNT == 0 && count >= MIN_BYTECODE_COUNT &&
	       count <= V8_MAX_BYTECODE_COUNT;
}

/* Reads only the candidates' names: Node's string table has 19 MB. */
static bool find_bytecode_sizes(const struct elf_file *elf, const char *section_name,
				Elf64_Sym *out)
{
	const Elf64_Shdr *section = elf_file_find_section(elf, section_name);
	scoped(buffer) struct buffer entries = {};
	scoped(buffer) struct buffer name = {};

	if (!section || section->sh_link >= elf->sections.count ||
	    log_debug_error(elf_file_read_section(elf, section, &entries)))
		return false;
	for (size_t i = 0; i < entries.size / sizeof(*out); i++) {
		*out = ((const Elf64_Sym *)entries.data)[i];
		if (may_be_bytecode_sizes(out) &&
		    !log_debug_error(elf_file_read(
			    elf, elf->sections.items[section->sh_link].sh_offset + out->st_name,
			    sizeof(BYTECODE_SIZES_SYMBOL), &name)) &&
		    strcmp(name.data, BYTECODE_SIZES_SYMBOL) == 0)
			return true;
	}
	return false;
}

static void read_bytecode_sizes(const struct elf_file *elf, struct v8_layout *out)
{
	scoped(buffer) struct buffer sizes = {};
	Elf64_Sym symbol;

	if (!(find_bytecode_sizes(elf, ".dynsym", &symbol) ||
	      find_bytecode_sizes(elf, ".symtab", &symbol)) ||
	    log_debug_error(
		    elf_file_read_at_address(elf, symbol.st_value, symbol.st_size, &sizes)) ||
	    sizes.size != symbol.st_size)
		return;

	size_t count = sizes.size / V8_OPERAND_SCALE_COUNT;

	for (size_t scale = 0; scale < V8_OPERAND_SCALE_COUNT; scale++)
		memcpy(out->bytecode_sizes[scale], sizes.data + scale * count, count);
}

static bool has_expected_offsets(const uint16_t *constants)
{
	for (size_t index = V8_FUNCTION_SHARED; index <= V8_SHARED_FLAGS; index++)
		if (!constants[index] || constants[index] > V8_SHARED_INFO_SIZE - sizeof(uint64_t))
			return false;
	return true;
}

/* Returns nullptr, or why the build is not supported. */
static const char *read_constants(const struct elf_file *elf, const struct exports *exports,
				  struct v8_layout *out)
{
	if (elf->machine != EM_X86_64 || !elf->is_64_bit)
		return "is not built for x86-64";
	find_builtins(elf, out);
	if (!exports->major_version)
		return "does not export its version";
	if (!out->version.major)
		return "is not the V8 of Node 20, 22, 24 or 26";
	for (size_t index = 0; index < V8_CONSTANT_COUNT; index++) {
		if (!exports->constants[index])
			return "does not export its object layouts";
		out->constants[index] = read_u32(elf, exports->constants[index]);
	}
	if (out->constants[V8_TAGGED_SIZE] != sizeof(uint64_t))
		return "is built with pointer compression";
	if (!has_expected_offsets(out->constants) || !out->builtins_end)
		return "has an unknown layout";
	read_bytecode_sizes(elf, out);
	return nullptr;
}

bool v8_layout_read(const struct elf_file *elf, struct v8_layout *out)
{
	scoped(elf_symbols) struct elf_symbols symbols = {};
	struct exports exports = {};

	if (elf_file_get_code_size(elf) < MIN_V8_CODE_SIZE ||
	    log_debug_error(elf_symbols_read_dynamic(elf, &symbols)))
		return false;
	find_exports(&symbols, &exports);
	if (!exports.has_public_api && !exports.major_version)
		return false;

	uint32_t major = read_u32(elf, exports.major_version);
	uint32_t minor = read_u32(elf, exports.minor_version);

	*out = (struct v8_layout){};
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			out->version = versions[i];

	const char *reason = read_constants(elf, &exports, out);

	if (reason)
		snprintf(out->unsupported_reason, sizeof(out->unsupported_reason), "V8 %u.%u %s",
			 major, minor, reason);
	return true;
}

struct v8_settings v8_layout_get_settings(const struct v8_layout *layout)
{
	return (struct v8_settings){
		.function_shared = layout->constants[V8_FUNCTION_SHARED],
		.shared_script = layout->constants[V8_SHARED_SCRIPT],
		.shared_length = layout->constants[V8_SHARED_LENGTH],
		.shared_literal_id = layout->constants[V8_SHARED_FLAGS] + sizeof(uint32_t),
	};
}
