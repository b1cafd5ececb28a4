#include "runtime/php/binary.h"

#include "base/log.h"
#include "elf/elf_symbols.h"

/* As in "API20240924,NTS,debug". PHP compares it with each extension's. */
constexpr char BUILD_ID_PREFIX[] = "API20";
constexpr size_t BUILD_ID_DATE_END = sizeof("API20240924") - 1;
constexpr size_t BUILD_ID_SIZE = 32;

static const struct php_version {
	const char *build_id;
	uint16_t current_frame_offset; /* in executor_globals */
	struct php_settings settings;
} versions[] = {
	{"API20220829,NTS", 488, {0, 80, 88, 152}},  /* 8.2 */
	{"API20230831,NTS", 488, {0, 76, 80, 144}},  /* 8.3 */
	{"API20240924,NTS", 488, {0, 96, 104, 168}}, /* 8.4 */
	{"API20250925,NTS", 512, {0, 96, 104, 168}}, /* 8.5 */
};

enum { SYMBOL_LOOP = PHP_ENTRY_COUNT, SYMBOL_GLOBALS, SYMBOL_COUNT };

static const char *const symbol_names[SYMBOL_COUNT] = {
	[PHP_ENTRY_FILE] = "zend_execute",
	[PHP_ENTRY_CALLBACK] = "zend_call_function",
	[PHP_ENTRY_GENERATOR] = "zend_generator_resume",
	[SYMBOL_LOOP] = "execute_ex",
	[SYMBOL_GLOBALS] = "executor_globals",
};

/* Extensions link against these symbols, so stripping does not remove them. */
static void find_symbols(const struct elf_file *elf, struct php_code_range *out)
{
	scoped(elf_symbols) struct elf_symbols symbols = {};
	Elf64_Sym found[SYMBOL_COUNT] = {};

	if (log_debug_error(elf_symbols_read_dynamic(elf, &symbols)))
		return;
	elf_symbols_find_defined(&symbols, symbol_names, SYMBOL_COUNT, found);
	for (size_t i = 0; i < SYMBOL_COUNT; i++)
		out[i] = (struct php_code_range){found[i].st_value, found[i].st_size};
}

/* `data` is followed by a NUL. */
static bool find_build_id(const struct buffer *data, char out[BUILD_ID_SIZE])
{
	const char *end = data->data + data->size;

	for (const char *match = data->data;
	     (match = memmem(match, end - match, BUILD_ID_PREFIX, strlen(BUILD_ID_PREFIX)));
	     match++) {
		size_t length = strnlen(match, BUILD_ID_SIZE);

		if (length > BUILD_ID_DATE_END && length < BUILD_ID_SIZE && match + length < end &&
		    match[BUILD_ID_DATE_END] == ',' &&
		    strspn(match, "API0123456789,NTSdebug") == length) {
			memcpy(out, match, length + 1);
			return true;
		}
	}
	return false;
}

/* Leaves `out` unchanged if there is none. */
static void read_build_id(const struct elf_file *elf, char out[BUILD_ID_SIZE])
{
	constexpr uint64_t CHUNK_SIZE = 256 << 10;
	const Elf64_Shdr *section = elf_file_find_section(elf, ".rodata");
	scoped(buffer) struct buffer chunk = {};

	for (uint64_t offset = 0; section && offset < section->sh_size; offset += CHUNK_SIZE) {
		uint64_t size = MIN(section->sh_size - offset, CHUNK_SIZE + BUILD_ID_SIZE);

		if (log_debug_error(
			    elf_file_read(elf, section->sh_offset + offset, size, &chunk)) ||
		    find_build_id(&chunk, out))
			return;
	}
}

static void select_layout(const struct elf_file *elf, struct php_code_range globals,
			  struct php_binary *out)
{
	char build_id[BUILD_ID_SIZE] = "unknown";

	read_build_id(elf, build_id);
	for (const struct php_version *version = versions;
	     version < versions + ARRAY_SIZE(versions); version++) {
		if (!elf->is_64_bit || strcmp(build_id, version->build_id) != 0 ||
		    globals.size <= version->current_frame_offset)
			continue;
		out->settings = version->settings;
		out->settings.current_frame = globals.start + version->current_frame_offset;
		return;
	}
	snprintf(out->unsupported_build, sizeof(out->unsupported_build), "%sPHP build %s",
		 elf->is_64_bit ? "" : "32-bit ", build_id);
}

struct php_binary *php_binary_detect(const struct elf_file *elf, const char *path)
{
	struct php_code_range symbols[SYMBOL_COUNT] = {};

	if (!php_is_interpreter_name(path))
		return nullptr;
	find_symbols(elf, symbols);
	if (!symbols[SYMBOL_LOOP].start || !symbols[PHP_ENTRY_FILE].start)
		return nullptr;

	struct php_binary *binary = NEW(struct php_binary);

	binary->loop = symbols[SYMBOL_LOOP];
	memcpy(binary->entries, symbols, sizeof(binary->entries));
	select_layout(elf, symbols[SYMBOL_GLOBALS], binary);
	return binary;
}
