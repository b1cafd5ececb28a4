/* The traces in the spool directory: creates files and deletes the oldest. Not thread-safe. */
#pragma once

#include "base/output.h"
#include "daemon/spool/directory.h"

struct spool_options {
	const char *path;
	uint64_t keep;	   /* complete files; 0 is no limit */
	uint64_t max_size; /* of all files, in bytes; 0 is no limit */
	bool marks_unsent;
};

struct spool_entry {
	uint64_t timestamp;
	uint64_t size;
	ino_t inode;
};

struct spool {
	struct spool_options options;
	struct spool_directory directory;
	VECTOR(struct spool_entry) entries; /* complete files, oldest first */
	uint64_t size;			    /* total bytes of entries */
};

/* Recovers partial files, and loads the entries that earlier daemons wrote. */
[[nodiscard]] struct error *spool_open(const struct spool_options *options, struct spool **out);
void spool_destroy(struct spool *spool);
DEFINE_SCOPED(spool)

/* A file that is being written. On a full disk, its output deletes the oldest files. */
struct spool_file {
	uint64_t timestamp;
	int fd;
	struct output *output;
};

[[nodiscard]] struct error *spool_begin_file(struct spool *spool, uint64_t realtime_ns,
					     struct spool_file *out);
/* Syncs file, renames it to its FILE_COMPLETE name and adds it to spool->entries. */
[[nodiscard]] struct error *spool_complete_file(struct spool *spool, const struct spool_file *file);
/* An incomplete file stays on disk, and the next daemon recovers it. */
void spool_file_release(struct spool_file *file);

/* Deletes the oldest files until the limits hold, counting partial_size. Keeps the newest. */
void spool_trim(struct spool *spool, uint64_t partial_size);
