/* Opens exactly the file that a process mapped, or fails. For I/O workers, unless noted. */
#pragma once

#include "process/mapping_record.h"

enum { MAX_RELATED_PIDS = 4, MAX_SPARE_ROOTS = 4 };

/* The locations to search, in order of preference. */
struct file_search {
	const struct mapping_record *mapping;
	/* The mapping thread, then its ancestors, which outlive it and usually share its files. */
	uint32_t related_pids[MAX_RELATED_PIDS];
	int earlier_fd;			  /* an earlier descriptor of the same inode, or -1 */
	int spare_roots[MAX_SPARE_ROOTS]; /* roots of recent containers; -1 if unused */
};

struct mapped_file {
	struct elf_file *elf;
	/*
	 * Set if the file was written near the mapping's time. Earlier samples must not use the
	 * file.
	 */
	uint64_t valid_from_ns;
	uint64_t ctime_ns; /* when the file was opened */
	int root_fd;	   /* the target's root directory, or -1 if it is the profiler's */
};

/* Fails with ENOEXEC if the file matches the mapping but is not an ELF file. */
[[nodiscard]] struct error *mapped_file_open(const struct file_search *search,
					     struct mapped_file *out);
/* Whether `fd`, which has `status`, is the inode in `key`. */
bool mapped_file_has_inode(int fd, const struct stat *status, const struct file_key *key);
/* Never blocks. Returns the current time if the ctime is still `ctime_ns`, else the change time. */
uint64_t mapped_file_get_unchanged_until(const struct elf_file *elf, uint64_t ctime_ns);
void mapped_file_deinit(struct mapped_file *file);
