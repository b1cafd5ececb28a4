#include "runtime/ruby/interpreter.h"

#include "base/log.h"
#include "base/reader.h"
#include "elf/elf_symbols.h"
#include "runtime/ruby/machine_code.h"

constexpr uint64_t MAX_SEARCHED_TLS_SIZE = 4096;

/* Ruby exports no offsets. These are from its headers, at each version's first and last release. */
static const struct ruby_version versions[] = {
	{.prefix = "3.1.",
	 .layout = {.control_frame_size = 64,
		    .thread_context = 40,
		    .body_code_location = 100,
		    .body_local_iseq = 176,
		    .embedded_text = 16,
		    .singleton_bit = 12,
		    .class_name = {4, {24, 8, 48, 16}},
		    .attached_object = {4, {24, 8, 48, 16}},
		    .ractor_running_context = 520},
	 .class_storage = RUBY_CLASS_HAS_TABLE,
	 .body_line_table = 120,
	 .last_operator_id = 169,
	 .embedded_array_length_mask = 0x03},
	{.prefix = "3.2.",
	 .layout = {.control_frame_size = 64,
		    .thread_context = 48,
		    .body_code_location = 96,
		    .body_local_iseq = 168,
		    .embedded_text = 24,
		    .singleton_bit = 12,
		    .class_name = {2, {32, 0}},
		    .attached_object = {2, {32, 0}},
		    .ractor_running_context = 520},
	 .class_storage = RUBY_CLASS_HAS_SHAPE,
	 .body_line_table = 112,
	 .last_operator_id = 169,
	 .embedded_array_length_mask = 0x7f},
	{.prefix = "3.3.",
	 .layout = {.control_frame_size = 56,
		    .thread_context = 48,
		    .body_code_location = 96,
		    .body_local_iseq = 168,
		    .embedded_text = 24,
		    .singleton_bit = 12,
		    .class_name = {1, {152}},
		    .attached_object = {1, {128}},
		    .ractor_running_context = 384},
	 .class_storage = RUBY_CLASS_HAS_FIELDS,
	 .body_line_table = 112,
	 .last_operator_id = 169,
	 .embedded_array_length_mask = 0x7f},
	{.prefix = "3.4.",
	 .layout = {.control_frame_size = 56,
		    .thread_context = 48,
		    .body_code_location = 96,
		    .body_local_iseq = 168,
		    .embedded_text = 24,
		    .singleton_bit = 13,
		    .class_name = {1, {152}},
		    .attached_object = {1, {128}},
		    .ractor_running_context = 384},
	 .class_storage = RUBY_CLASS_HAS_FIELDS,
	 .body_line_table = 112,
	 .last_operator_id = 170,
	 .embedded_array_length_mask = 0x7f},
	{.prefix = "4.0.",
	 .layout = {.control_frame_size = 56,
		    .thread_context = 48,
		    .body_code_location = 96,
		    .body_local_iseq = 176,
		    .embedded_text = 24,
		    .singleton_bit = 13,
		    .class_name = {1, {152}},
		    .attached_object = {1, {136}},
		    .ractor_running_context = 312},
	 .class_storage = RUBY_CLASS_HAS_FIELDS,
	 .body_line_table = 112,
	 .last_operator_id = 171,
	 .embedded_array_length_mask = 0x7f},
};

enum exported_symbol : uint8_t {
	VERSION,
	PATCH_LEVEL,
	INITIALIZE,
	ISEQ_EVAL,
	VM_EXEC,
	DURING_GC,
	SYMBOL_COUNT
};

static const char *const symbol_names[SYMBOL_COUNT] = {
	[VERSION] = "ruby_version", [PATCH_LEVEL] = "ruby_patchlevel",
	[INITIALIZE] = "ruby_init", [ISEQ_EVAL] = "rb_iseq_eval",
	[VM_EXEC] = "rb_vm_exec",   [DURING_GC] = "rb_during_gc",
};

const struct ruby_version *ruby_version_find(const char *release)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (strncmp(release, versions[i].prefix, strlen(versions[i].prefix)) == 0)
			return &versions[i];
	return nullptr;
}

bool ruby_path_may_be_interpreter(const char *path)
{
	return strstr(basename(path), "ruby");
}

static struct ruby_range get_symbol_range(const Elf64_Sym *symbol)
{
	return (struct ruby_range){symbol->st_value, symbol->st_size};
}

static const struct ruby_version *select_version(const struct elf_file *elf,
						 const Elf64_Sym *symbols,
						 struct ruby_interpreter *out)
{
	scoped(buffer) struct buffer text = {};
	scoped(buffer) struct buffer patch_level = {};
	char release[12] = "";

	if (!log_debug_error(elf_file_read_at_address(elf, symbols[VERSION].st_value,
						      sizeof(release) - 1, &text)))
		memcpy(release, text.data, strspn(text.data, "0123456789."));
	log_debug_error(elf_file_read_at_address(elf, symbols[PATCH_LEVEL].st_value,
						 sizeof(int32_t), &patch_level));

	const struct ruby_version *version = ruby_version_find(release);
	struct reader reader = reader_make(patch_level.data, patch_level.size);
	const char *kind = !elf->is_64_bit			 ? "32-bit " :
			   (int32_t)reader_read_u32(&reader) < 0 ? "a pre-release of " :
								   "";

	if (version && !*kind)
		return version;
	snprintf(out->unsupported_reason, sizeof(out->unsupported_reason),
		 "expected 64-bit Ruby 3.1 to 4.0, got %sRuby %s", kind, release);
	return nullptr;
}

static struct ruby_range find_variables(const struct elf_file *elf)
{
	struct ruby_range range = {};

	vector_for_each(segment, &elf->segments)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			range = (struct ruby_range){segment->p_vaddr, segment->p_memsz};
	return range;
}

static int16_t get_dtv_pointer_offset(const struct elf_file *elf, const struct elf_symbols *dynamic)
{
	if (elf->machine == EM_X86_64)
		return 8;
	return elf_symbols_need_musl(dynamic) ? -8 : 0;
}

struct ruby_interpreter *ruby_interpreter_find(const struct elf_file *elf, const char *path)
{
	scoped(elf_symbols) struct elf_symbols dynamic = {};
	Elf64_Sym symbols[SYMBOL_COUNT] = {};

	if (!ruby_path_may_be_interpreter(path) ||
	    log_debug_error(elf_symbols_read_dynamic(elf, &dynamic)))
		return nullptr;
	elf_symbols_find_defined(&dynamic, symbol_names, SYMBOL_COUNT, symbols);
	if (!symbols[VERSION].st_value || !symbols[INITIALIZE].st_value)
		return nullptr;

	struct ruby_interpreter *interpreter = NEW(struct ruby_interpreter);
	const struct ruby_version *version = select_version(elf, symbols, interpreter);
	const Elf64_Phdr *tls = elf_file_find_segment(elf, PT_TLS);

	if (!version)
		return interpreter;
	if (!tls || !ruby_find_loop(elf, get_symbol_range(&symbols[ISEQ_EVAL]),
				    symbols[VM_EXEC].st_value, interpreter)) {
		snprintf(interpreter->unsupported_reason, sizeof(interpreter->unsupported_reason),
			 "cannot find %s in this build of Ruby %sx",
			 tls ? "vm_exec" : "thread-local storage", version->prefix);
		return interpreter;
	}
	interpreter->version = version;
	interpreter->variables = find_variables(elf);
	interpreter->settings =
		(struct ruby_settings){.layout = version->layout,
				       .tls_size = MIN(tls->p_memsz, MAX_SEARCHED_TLS_SIZE),
				       .dtv_pointer = get_dtv_pointer_offset(elf, &dynamic)};
	ruby_find_gc_flag(elf, get_symbol_range(&symbols[DURING_GC]), &interpreter->settings);
	return interpreter;
}
