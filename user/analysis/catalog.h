/* The trace files named by the input paths, and their selection by time period. */
#pragma once

#include "analysis/time_spec.h"
#include "base/vector.h"
#include "format/input.h"

struct catalog_entry {
	char *path;
	size_t position; /* insertion order */
	bool is_in_directory;
	bool is_regular; /* a regular file can be read twice */
	bool is_selected;
	uint64_t start_ns;    /* CLOCK_REALTIME; 0 if unknown */
	uint64_t modified_ns; /* CLOCK_REALTIME */
};

/* A zero-initialized catalog is empty. */
struct catalog {
	VECTOR(struct catalog_entry) entries;
	struct input_options options; /* for reading each entry */
};

/* Adds `path`: a file, "-" for stdin, or a directory of traces (not searched recursively). */
[[nodiscard]] struct error *catalog_add(struct catalog *catalog, const char *path);

/*
 * Sorts the entries by start time, and selects those whose header and modification time may overlap
 * `from` to `to`. Sets `recorded` to the period that relative times refer to, or to zero if that is
 * unknown.
 */
[[nodiscard]] struct error *catalog_select(struct catalog *catalog, struct time_spec from,
					   struct time_spec to, struct period *recorded);
/* Updates entry->path if it named a daemon's open file that has been completed since. */
void catalog_follow_rename(struct catalog_entry *entry);
void catalog_release(struct catalog *catalog);
