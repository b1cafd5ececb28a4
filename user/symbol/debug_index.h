/* Every file with symbols or DWARF under the --debug-dir directories, regardless of its name. */
#pragma once

#include "base/intern.h"
#include "symbol/debug_file.h"
#include "symbol/file_identity.h"

struct debug_index_entry {
	char *path; /* of the best file; nullptr if there is none */
	/* With an identity only: */
	char *conflicting_path; /* an equally good file with different content, or nullptr */
	uint64_t content_hash;
	bool has_dwarf;
};

/*
 * Zero-initialize and set `search`. The directories are scanned at the first lookup of each kind.
 */
struct debug_index {
	const struct debug_search *search;
	bool is_scanned[IDENTITY_KIND_COUNT]; /* IDENTITY_NONE stands for build ids */
	struct intern_table keys;
	VECTOR(struct debug_index_entry) entries; /* indexed by the key's id */
};

/* Returns the path of the best file with that build id, or nullptr. */
const char *debug_index_find(struct debug_index *index, const struct build_id *id);
/* Looks up a value of file_identity_compute(). The paths are valid until debug_index_deinit(). */
struct debug_index_entry debug_index_find_identity(struct debug_index *index, uint64_t identity);
void debug_index_deinit(struct debug_index *index);
