#include "runtime/python/interpreter.h"

#include "abi/python_layout.h"
#include "base/log.h"
#include "base/reader.h"
#include "elf/elf_symbols.h"
#include "runtime/python/debug_offsets.h"

enum { RELEASE_CANDIDATE = 0xc, FIRST_3_10 = 0x030a00f0, FIRST_MINOR_WITH_DEBUG_OFFSETS = 13 };

enum required_symbol {
	LOOP,
	CODE_TYPE,
	VERSION,
	NEW_IN_3_10,
	RUNTIME_STATE,
	COROUTINE_TYPE,
	GENERATOR_TYPE,
	REQUIRED_SYMBOL_COUNT
};

static const char *const required_symbol_names[REQUIRED_SYMBOL_COUNT] = {
	[LOOP] = "_PyEval_EvalFrameDefault",
	[CODE_TYPE] = "PyCode_Type",
	[VERSION] = "Py_Version",
	[NEW_IN_3_10] = "Py_NewRef",
	[RUNTIME_STATE] = "_PyRuntime",
	[COROUTINE_TYPE] = "PyCoro_Type",
	[GENERATOR_TYPE] = "PyGen_Type",
};

/*
 * Avoids reading the symbols of other programs twice. Before 3.10 there is no .PyRuntime section.
 */
static bool may_be_python(const struct elf_file *elf, const char *name)
{
	return !elf->sections.count || elf_file_find_section(elf, ".PyRuntime") ||
	       strncmp(name, "python", strlen("python")) == 0 ||
	       strncmp(name, "libpython", strlen("libpython")) == 0;
}

/* Returns the version in PY_VERSION_HEX format, or 0 before 3.10. */
static uint32_t read_version(const struct elf_file *elf, const Elf64_Sym *required_symbols)
{
	scoped(buffer) struct buffer bytes = {0};

	if (!required_symbols[VERSION].st_value)
		return required_symbols[NEW_IN_3_10].st_value ? FIRST_3_10 : 0;
	if (log_debug_error(elf_file_read_at_address(elf, required_symbols[VERSION].st_value,
						     sizeof(uint32_t), &bytes)))
		return 0;

	struct reader reader = reader_make(bytes.data, bytes.size);

	return reader_read_u32(&reader);
}

/* Sets the layouts, and the offset of the interpreter list in _PyRuntime. */
static bool read_layouts(const struct elf_file *elf, const Elf64_Sym *required_symbols,
			 unsigned minor, struct python_settings *out)
{
	scoped(buffer) struct buffer table = {};

	if (minor < FIRST_MINOR_WITH_DEBUG_OFFSETS) {
		out->layout = *python_get_layout(minor);
		out->interpreter_list = minor == 10 ? 32 : 40;
		return true;
	}
	return required_symbols[RUNTIME_STATE].st_value &&
	       !log_debug_error(elf_file_read_at_address(elf,
							 required_symbols[RUNTIME_STATE].st_value,
							 PYTHON_MAX_DEBUG_OFFSETS_SIZE, &table)) &&
	       python_parse_debug_offsets(reader_make(table.data, table.size), out) &&
	       out->layout.minor == minor;
}

/* Sets out->settings, or else out->unsupported_build. */
static void select_layout(const struct elf_file *elf, const Elf64_Sym *required_symbols,
			  struct python_interpreter *out)
{
	uint32_t version = read_version(elf, required_symbols);
	unsigned major = version >> 24;
	unsigned minor = version >> 16 & 0xff;
	struct python_settings settings = {};
	const char *kind = "";

	if (!elf->is_64_bit)
		kind = "32-bit ";
	else if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
		kind = "a pre-release of ";
	if (!*kind && major == 3 && minor >= OLDEST_PYTHON &&
	    read_layouts(elf, required_symbols, minor, &settings)) {
		uint64_t runtime = required_symbols[RUNTIME_STATE].st_value;

		settings.code_type = required_symbols[CODE_TYPE].st_value;
		settings.loop_start = required_symbols[LOOP].st_value;
		settings.interpreter_list = runtime ? runtime + settings.interpreter_list : 0;
		settings.coroutines.coroutine_type = required_symbols[COROUTINE_TYPE].st_value;
		settings.coroutines.generator_type = required_symbols[GENERATOR_TYPE].st_value;
		out->settings = settings;
	} else if (version) {
		snprintf(out->unsupported_build, sizeof(out->unsupported_build), "%sPython %u.%u",
			 kind, major, minor);
	} else {
		snprintf(out->unsupported_build, sizeof(out->unsupported_build),
			 "a Python before 3.%d", OLDEST_PYTHON);
	}
}

/* The loop saves all six callee-saved registers, and then executes `sub $SIZE, %rsp`. */
static uint64_t read_loop_frame_size(const struct elf_file *elf, uint64_t loop_start)
{
	constexpr size_t SEARCHED_SIZE = 64;
	constexpr size_t PUSHED_SIZE = 7 * sizeof(uint64_t);
	scoped(buffer) struct buffer bytes = {};

	if (elf->machine != EM_X86_64 ||
	    log_debug_error(elf_file_read_at_address(elf, loop_start, SEARCHED_SIZE, &bytes)))
		return 0;
	for (struct reader code = reader_make(bytes.data, bytes.size); reader_get_remaining(&code);
	     reader_read_u8(&code))
		if (reader_skip_prefix(&code, "\x48\x81\xec"))
			return PUSHED_SIZE + reader_read_u16(&code);
	return 0;
}

static struct python_interpreter *find_interpreter(const struct elf_file *elf, const char *path)
{
	scoped(elf_symbols) struct elf_symbols dynamic = {0};
	scoped(elf_symbols) struct elf_symbols full = {0};
	Elf64_Sym required_symbols[REQUIRED_SYMBOL_COUNT] = {0};

	if (!may_be_python(elf, basename(path)) ||
	    log_debug_error(elf_symbols_read_dynamic(elf, &dynamic)))
		return nullptr;
	elf_symbols_find_defined(&dynamic, required_symbol_names, REQUIRED_SYMBOL_COUNT,
				 required_symbols);
	/* A program that links CPython statically need not export its symbols. */
	if (!required_symbols[LOOP].st_value && !log_debug_error(elf_symbols_read_full(elf, &full)))
		elf_symbols_find_defined(&full, required_symbol_names, REQUIRED_SYMBOL_COUNT,
					 required_symbols);
	if (!required_symbols[LOOP].st_value || !required_symbols[CODE_TYPE].st_value)
		return nullptr;

	struct python_interpreter *interpreter = NEW(struct python_interpreter);
	bool is_musl = elf_symbols_need_musl(&dynamic);

	select_layout(elf, required_symbols, interpreter);
	interpreter->loop_start = required_symbols[LOOP].st_value;
	interpreter->loop_size = required_symbols[LOOP].st_size;
	interpreter->loop_frame_size = read_loop_frame_size(elf, interpreter->loop_start);
	interpreter->image_start = UINT64_MAX;
	vector_for_each(segment, &elf->segments) {
		if (segment->p_type != PT_LOAD)
			continue;
		interpreter->image_start = MIN(interpreter->image_start, segment->p_vaddr);
		interpreter->image_end =
			MAX(interpreter->image_end, segment->p_vaddr + segment->p_memsz);
	}
	if (interpreter->settings.code_type) {
		interpreter->settings.keys_are_indirect = is_musl;
		interpreter->settings.keys_offset = is_musl ? MUSL_KEYS_OFFSET : GLIBC_KEYS_OFFSET;
	}
	return interpreter;
}

struct python_interpreter *python_interpreter_find(const struct elf_file *elf, const char *path)
{
	struct python_interpreter *interpreter = find_interpreter(elf, path);
	const Elf64_Shdr *section = elf_file_find_section(elf, ".AsyncioDebug");
	scoped(buffer) struct buffer table = {};
	struct python_task_layout tasks;

	if (!section || log_debug_error(elf_file_read_section(elf, section, &table)) ||
	    !python_parse_asyncio_offsets(reader_make(table.data, table.size), &tasks))
		return interpreter;
	if (!interpreter)
		interpreter = NEW(struct python_interpreter);
	interpreter->settings.tasks = tasks;
	return interpreter;
}
