/* Detects a PHP interpreter in an ELF file, from its dynamic symbols and its API version. */
#pragma once

#include "abi/php.h"
#include "elf/elf_file.h"

struct php_code_range {
	uint64_t start; /* an ELF address */
	uint64_t size;
};

/* The functions that call execute_ex(). */
enum php_entry { PHP_ENTRY_FILE, PHP_ENTRY_CALLBACK, PHP_ENTRY_GENERATOR, PHP_ENTRY_COUNT };

struct php_binary {
	struct php_settings settings; /* with an ELF address; zero if the build is not supported */
	struct php_code_range loop;   /* execute_ex(), without its cold part */
	struct php_code_range entries[PHP_ENTRY_COUNT];
	char unsupported_build[64]; /* its description, or "" */
};

/* Checked first, to avoid reading the symbols of every other file twice. */
static inline bool php_is_interpreter_name(const char *path)
{
	return strcasestr(basename(path), "php");
}

/* Returns nullptr if `elf` is not a PHP interpreter. The caller frees the result. */
struct php_binary *php_binary_detect(const struct elf_file *elf, const char *path);

static inline bool php_code_range_contains(struct php_code_range range, uint64_t address)
{
	return address - range.start < range.size;
}
