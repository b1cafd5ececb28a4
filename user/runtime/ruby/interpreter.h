/* What a CRuby file says about its version, its evaluation loop and its variables. */
#pragma once

#include "abi/ruby.h"
#include "elf/elf_file.h"

/* Where a class stores its name, and a singleton class its object. */
enum ruby_class_storage : uint8_t {
	RUBY_CLASS_HAS_TABLE,
	RUBY_CLASS_HAS_SHAPE,
	RUBY_CLASS_HAS_FIELDS
};

struct ruby_version {
	const char *prefix;
	struct ruby_layout layout;
	enum ruby_class_storage class_storage;
	uint8_t body_line_table;
	uint8_t last_operator_id;
	uint8_t embedded_array_length_mask;
};

/* ELF addresses. */
struct ruby_range {
	uint64_t start;
	uint64_t size;
};

struct ruby_interpreter {
	const struct ruby_version *version; /* nullptr if the file is not supported */
	char unsupported_reason[96];
	struct ruby_settings settings;
	struct ruby_range vm_exec;
	struct ruby_range vm_exec_core;
	struct ruby_range variables; /* .data and .bss */
};

/* Returns the entry for a release such as "3.4.8", or nullptr. */
const struct ruby_version *ruby_version_find(const char *release);
/* Whether a file at `path` is examined by ruby_interpreter_find(). */
bool ruby_path_may_be_interpreter(const char *path);
/* Returns nullptr unless `elf` contains CRuby. The caller frees the result. */
struct ruby_interpreter *ruby_interpreter_find(const struct elf_file *elf, const char *path);
