/*
 * The spool directory, locked against a second daemon, and its file names. A file is identified by
 * its timestamp: its start time in Unix milliseconds. An open directory is thread-safe.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

enum file_role {
	FILE_COMPLETE,	/* unspool-20270102T031200.000Z.pftrace; the others are hidden */
	FILE_PARTIAL,	/* being written */
	FILE_REWRITTEN, /* temporary output of recovering a FILE_PARTIAL */
	FILE_UNSENT,	/* an empty marker: the trace has not been pushed */
	FILE_ROLE_COUNT,
};

struct file_name {
	char text[64];
};

struct file_name file_name_format(uint64_t timestamp, enum file_role role);
bool file_name_parse(const char *name, uint64_t *timestamp, enum file_role *role);

struct spool_directory {
	int fd;
	const char *path;
};

/* Creates path, but not its parents, if it is missing. Borrows path. */
[[nodiscard]] struct error *spool_directory_open(const char *path, struct spool_directory *out);
void spool_directory_release(struct spool_directory *directory);

/*
 * Returns a descriptor, or -1 and sets errno. The file has mode 0600 and the invoking user's uid.
 */
int spool_directory_create_file(const struct spool_directory *directory, uint64_t timestamp,
				enum file_role role);
/* Returns a descriptor, or -1 unless it is a regular file of root, our uid or the invoking user. */
int spool_directory_open_file(const struct spool_directory *directory, uint64_t timestamp,
			      enum file_role role, struct stat *status);

bool spool_directory_has_file(const struct spool_directory *directory, uint64_t timestamp,
			      enum file_role role);
bool spool_directory_remove_file(const struct spool_directory *directory, uint64_t timestamp,
				 enum file_role role);
[[nodiscard]] struct error *spool_directory_rename_file(const struct spool_directory *directory,
							uint64_t timestamp, enum file_role from,
							enum file_role to);
