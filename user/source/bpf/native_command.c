#include "source/bpf/native_command.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/scope.h"
#include "base/untrusted.h"
#include "elf/elf_file.h"
#include "source/bpf/command_files.h"

static bool is_standard_library(const char *name)
{
	static const char *const prefixes[] = {"libc.",	 "libm.",    "libpthread.", "librt.",
					       "libdl.", "ld-linux", "libgcc_s.",   "libstdc++."};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

/* `name` is a string of .dynstr, where a linker may store one name as the suffix of another. */
static bool can_run_other_code(const char *name)
{
	static const char *const functions[] = {"execl",   "execv",   "posix_spawn", "pidfd_spawn",
						"system",  "popen",   "wordexp",     "dlopen",
						"dlmopen", "syscall", "dlsym",	     "dlvsym"};

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (strstr(name, functions[i]))
			return true;
	return strstr(name, ".so") && !is_standard_library(name);
}

bool command_is_native_only(const char *command)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(buffer) struct buffer names = {};

	if (getenv("LD_PRELOAD"))
		return false;

	scoped(memory) char *path = command_find_executable(command);
	int fd = path ? untrusted_open(AT_FDCWD, path) : -1;

	if (fd < 0 || log_debug_error(elf_file_open(fd, &elf)))
		return false;

	const Elf64_Shdr *strings = elf_file_find_section(elf, ".dynstr");

	/* A static executable has no imports that would show what it calls. */
	if (!strings || !elf_file_find_segment(elf, PT_INTERP) ||
	    elf_file_find_section(elf, ".go.buildinfo") ||
	    log_debug_error(elf_file_read_section(elf, strings, &names)))
		return false;
	for (size_t offset = 0; offset < names.size;) {
		const char *name = (const char *)names.data + offset;

		if (can_run_other_code(name))
			return false;
		offset += strlen(name) + 1;
	}
	return true;
}
