#include "source/bpf/command_files.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>

#include "base/log.h"
#include "base/untrusted.h"
#include "symbol/debug_file.h"

enum {
	MAX_WORD_COUNT = 64,
	MAX_FILE_COUNT = 1024,
	MAX_INTERPRETER_LINE_SIZE = 256,
	MAX_LOADER_CACHE_SIZE = 4 << 20,
};

char *command_find_executable(const char *name)
{
	if (strchr(name, '/'))
		return alloc_string(name);

	scoped(memory) char *search_path = alloc_string(getenv("PATH") ?: "/bin:/usr/bin");

	for (char *rest = search_path, *directory; (directory = strsep(&rest, ":"));) {
		scoped(memory) char *path =
			alloc_printf("%s/%s", *directory ? directory : ".", name);

		if (access(path, X_OK) == 0)
			return TAKE(path);
	}
	return nullptr;
}

static void add_path(struct intern_table *paths, const char *path)
{
	if (intern_get_count(paths) < MAX_FILE_COUNT && access(path, R_OK) == 0)
		intern_add(paths, path, strlen(path));
}

/* `text` is an argument, a shell command or a "#!" line. */
static void add_executables(struct intern_table *paths, const char *text, size_t *word_count)
{
	scoped(memory) char *words = alloc_string(text);

	for (char *rest = words, *word;
	     *word_count < MAX_WORD_COUNT && (word = strsep(&rest, " \t\n;&|()=:'\""));) {
		scoped(memory) char *path = *word ? command_find_executable(word) : nullptr;

		*word_count += !!*word;
		if (path)
			add_path(paths, path);
	}
}

static void read_loader_cache(struct buffer *out)
{
	scoped(stream) FILE *file = fopen("/etc/ld.so.cache", "re");

	if (file)
		out->size = fread(buffer_reserve(out, MAX_LOADER_CACHE_SIZE), 1,
				  MAX_LOADER_CACHE_SIZE, file);
	buffer_get_string(out);
}

/* The cache ends with the libraries' paths as strings, so its index need not be parsed. */
static void add_cached_libraries(struct intern_table *paths, const struct buffer *cache,
				 const char *name, bool is_prefix)
{
	for (size_t offset = 0; offset < cache->size; offset += strlen(cache->data + offset) + 1) {
		const char *path = cache->data + offset;

		if (*path == '/' &&
		    strncmp(strrchr(path, '/') + 1, name, strlen(name) + !is_prefix) == 0)
			add_path(paths, path);
	}
}

/* `pattern` is a file name or a glob. `origin` replaces $ORIGIN in `directories`. */
static void add_libraries_in(struct intern_table *paths, const char *directories,
			     const char *origin, const char *pattern)
{
	scoped(memory) char *list = alloc_string(directories ?: "");

	for (char *rest = list, *directory; (directory = strsep(&rest, ":"));) {
		size_t variable_length = strncmp(directory, "$ORIGIN", 7) == 0	 ? 7 :
					 strncmp(directory, "${ORIGIN}", 9) == 0 ? 9 :
										   0;
		scoped(memory) char *path = alloc_printf("%s%s/%s", variable_length ? origin : "",
							 directory + variable_length, pattern);
		glob_t matches;

		glob(path, GLOB_NOCHECK, nullptr, &matches);
		for (size_t i = 0; i < matches.gl_pathc; i++)
			add_path(paths, matches.gl_pathv[i]);
		globfree(&matches);
	}
}

static void add_needed_libraries(struct intern_table *paths, const struct elf_file *elf,
				 const char *path, const struct buffer *cache)
{
	const Elf64_Shdr *dynamic = elf_file_find_section(elf, ".dynamic");
	const Elf64_Shdr *strings = elf_file_find_section(elf, ".dynstr");
	scoped(buffer) struct buffer entries = {};
	scoped(buffer) struct buffer names = {};
	scoped(memory) char *real_path = realpath(path, nullptr);
	const char *run_path = nullptr;

	if (!elf->is_64_bit || !dynamic || !strings || !real_path ||
	    log_debug_error(elf_file_read_section(elf, dynamic, &entries) ?:
				    elf_file_read_section(elf, strings, &names)))
		return;

	const char *origin = dirname(real_path);
	const Elf64_Dyn *first = (const void *)entries.data;
	const Elf64_Dyn *end = first + entries.size / sizeof(*first);

	for (const Elf64_Dyn *entry = first; entry < end; entry++)
		if ((entry->d_tag == DT_RUNPATH || entry->d_tag == DT_RPATH) &&
		    entry->d_un.d_val < names.size)
			run_path = names.data + entry->d_un.d_val;
	for (const Elf64_Dyn *entry = first; entry < end; entry++) {
		if (entry->d_tag != DT_NEEDED || entry->d_un.d_val >= names.size)
			continue;

		const char *name = names.data + entry->d_un.d_val;

		if (strchr(name, '/'))
			add_path(paths, name);
		add_libraries_in(paths, run_path, origin, name);
		add_libraries_in(paths, getenv("LD_LIBRARY_PATH"), origin, name);
		add_cached_libraries(paths, cache, name, false);
	}
}

static void add_dependencies(struct intern_table *paths, const char *path,
			     const struct buffer *cache)
{
	scoped(elf_file) struct elf_file *elf = debug_file_open(AT_FDCWD, path);

	if (elf) {
		add_needed_libraries(paths, elf, path, cache);
		return;
	}

	scoped(fd) int fd = untrusted_open(AT_FDCWD, path);
	char line[MAX_INTERPRETER_LINE_SIZE] = {};

	if (fd >= 0 && read(fd, line, sizeof(line) - 1) > 2 && strncmp(line, "#!", 2) == 0) {
		*strchrnul(line, '\n') = '\0';
		add_executables(paths, line + 2, &(size_t){0});
	}
}

void command_list_files(char *const *arguments, struct intern_table *out)
{
	scoped(memory) char *executable = command_find_executable(arguments[0]);
	scoped(buffer) struct buffer cache = {};
	size_t word_count = 0;

	read_loader_cache(&cache);
	if (executable)
		add_path(out, executable);
	add_executables(out, getenv("LD_PRELOAD") ?: "", &word_count);
	for (char *const *argument = arguments + 1; *argument; argument++)
		add_executables(out, *argument, &word_count);
	for (uint32_t id = 1; id <= intern_get_count(out); id++)
		add_dependencies(out, intern_get_key(out, id), &cache);
}

void command_list_libraries(const char *prefix, struct intern_table *out)
{
	scoped(memory) char *pattern = alloc_printf("%s*", prefix);
	scoped(buffer) struct buffer cache = {};

	read_loader_cache(&cache);
	add_libraries_in(out, getenv("LD_LIBRARY_PATH"), ".", pattern);
	add_cached_libraries(out, &cache, prefix, true);
}
