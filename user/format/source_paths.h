/* Identifies source files by path suffix, so that the checkout directory is irrelevant. */
#pragma once

#include "profile/profile.h"

/* A bit for each side of a comparison. Without a comparison, everything is on the first. */
enum comparison_side : uint8_t { SIDE_BEFORE = 1, SIDE_AFTER = 2, SIDE_BOTH = 3 };

struct source_path {
	string_id path;
	uint8_t sides;
	uint32_t canonical_id; /* its own id, or that of the same file on the other side */
	const char *suffix;    /* the shortest that no other file has; points into the profile */
};

/* Zero-initialize, then set `profile`. Ids are dense from 1. */
struct source_paths {
	const struct profile *profile;
	VECTOR(struct source_path) entries; /* by id - 1 */
	VECTOR(uint32_t) id_of_string;
};

void source_paths_add(struct source_paths *paths, string_id path, uint8_t sides);
/* Call it once, after the last source_paths_add(). */
void source_paths_resolve(struct source_paths *paths);
/* Returns the canonical entry for path, or nullptr if path was not added. */
const struct source_path *source_paths_find(const struct source_paths *paths, string_id path);
void source_paths_deinit(struct source_paths *paths);
