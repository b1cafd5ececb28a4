/* Searches for the separate debug file of an ELF file. Opens untrusted paths, and can block. */
#pragma once

#include "elf/elf_file.h"

struct debug_search {
	const char *const *directories; /* from --debug-dir */
	size_t directory_count;
};

/* The location from which a file was mapped. */
struct debug_origin {
	int root_fd;		   /* the process's root directory; AT_FDCWD if same as unspool's */
	const char *path;	   /* relative to root_fd */
	const char *recorded_path; /* if path is a copy of the file that was mapped; else nullptr */
};

struct debug_files {
	struct elf_file *debug;	     /* nullptr if the file has its own DWARF, or none was found */
	struct elf_file *supplement; /* dwz's supplement, the .dwp package, or nullptr */
	char *mismatched_path; /* a debug file that was rejected as another build's, or nullptr */
};

/* Returns only files whose build id or checksum matches `elf`. Thread-safe. */
struct debug_files debug_files_find(const struct debug_search *search, const struct elf_file *elf,
				    const struct debug_origin *origin);
void debug_files_release(struct debug_files *files);

/* Returns whether `elf` itself contains DWARF. */
bool debug_file_has_dwarf(const struct elf_file *elf);
/* Returns whether `elf` is a DWARF package (.dwp). */
bool debug_file_is_package(const struct elf_file *elf);
/* Gets the checksum in .gnu_debuglink. Returns false if elf has no valid link. */
bool debug_file_get_link_checksum(const struct elf_file *elf, uint32_t *out);
/* Computes the checksum that a link to elf would have. Returns false if elf cannot be read. */
bool debug_file_compute_checksum(const struct elf_file *elf, uint32_t *out);
/*
 * Returns the build id of the dwz supplement that `elf` requires; its size is 0 if there is none.
 */
struct build_id debug_file_get_supplement_id(const struct elf_file *elf);

/* Opens the ELF file at an untrusted `path` (see base/untrusted.h). Returns nullptr on failure. */
struct elf_file *debug_file_open(int root_fd, const char *path);
/* Validates a --debug-dir argument: fails unless `path` is a directory. */
[[nodiscard]] struct error *debug_file_check_directory(const char *path);

struct debug_file_id_text {
	char text[2 * MAX_BUILD_ID_SIZE + 1];
};

/* Formats `id` in hexadecimal, as in the names of debug files. */
struct debug_file_id_text debug_file_format_id(const struct build_id *id);
