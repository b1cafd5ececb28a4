/* A perf map or jitdump file, read incrementally as it grows or is rewritten. Not thread-safe. */
#pragma once

#include <sys/stat.h>

#include "runtime/jit_map/symbol_parser.h"

#define MAX_NAME_FILE_SIZE (UINT64_C(4) << 30)

struct name_file {
	size_t (*parse)(struct jit_symbol_parser *parser, const char *data, size_t size);
	int fd; /* -1 until there is a file */

	/* The writer buffers its output, so names for recent samples may still change. */
	bool is_lagging;
	bool has_more;			 /* the last read stopped before the end of the file */
	bool is_unusable;		 /* malformed, or over the size limit, after `offset` */
	uint64_t complete_ns;		 /* all code from before this time has been read */
	uint64_t revision;		 /* incremented when names may have changed */
	struct statx status;		 /* at the last read */
	uint64_t offset;		 /* of the first unparsed byte */
	uint64_t tail_hash;		 /* of the bytes before `offset` */
	struct jit_symbol_parser parser; /* for the current content */
	struct code_table older;	 /* for the previous content */
	struct time_span change;	 /* when the content was replaced */
};

/* Takes ownership of `fd`. The previous file's names are kept for earlier samples. */
void name_file_adopt(struct name_file *file, int fd);
/* Never blocks. Returns true if there is no new data, and then marks `file` as read at `now`. */
bool name_file_is_current(struct name_file *file, uint64_t now);
/*
 * Can block. Ignores data written outside `lifetime`, which is stale or from another process. If
 * `is_last` is set, also parses an unterminated last line.
 */
void name_file_read(struct name_file *file, struct time_span lifetime, bool is_last);
/* If `file` is lagging and `observation` shows that listed code was replaced, clears its name. */
void name_file_check(struct name_file *file, struct code_observation observation);
struct code_name name_file_find(const struct name_file *file, uint64_t address,
				struct time_span span);
void name_file_release(struct name_file *file);
