/*
 * The files that targets have mapped as code, shared by all processes. A file is opened as soon as
 * its mapping is known, because the process may exit at any time. For the drain thread.
 */
#pragma once

#include "base/hash.h"
#include "process/io_worker_pool.h"
#include "process/process_access.h"

enum binary_state {
	BINARY_OPENING,
	BINARY_OPEN,
	BINARY_NOT_ELF, /* a JIT's code, in a file or in shared memory */
	BINARY_UNREADABLE,
};

struct binary_set;

struct binary {
	enum binary_state state;
	/* Any thread may read these fields once `state` is not BINARY_OPENING. */
	struct mapping_record *first_mapping; /* for the path and the key */
	struct mapped_file file;
	struct native_code *native_code; /* the pipeline's; nullptr until a sample needs it */

	struct binary_set *set;
	size_t references;
	uint64_t checked_ns; /* mappings up to this time refer to this file */
	uint64_t idle_since_ns;
	struct binary *same_as; /* the open binary that this one duplicates */
	struct job job;
	struct mapping_record *later_mapping; /* retried if opening fails */
	bool is_listed_by_key;
	char *identity;
	UT_hash_handle by_key;
	UT_hash_handle by_identity;
	struct binary *prev, *next; /* in the idle list */
};

/*
 * `retire` is called for each unreferenced binary that has an attachment, and must arrange a call
 * of binary_destroy().
 */
struct binary_set *binary_set_create(struct io_worker_pool *io_worker_pool,
				     const struct process_access *access,
				     void (*retire)(struct binary *binary));
/* Evicts the binaries that have been unreferenced since before `idle_since_ns`. */
void binary_set_expire(struct binary_set *set, uint64_t idle_since_ns);
void binary_set_destroy(struct binary_set *set);

/* Returns a new reference, or nullptr if `mapping` is anonymous. */
struct binary *binary_set_find(struct binary_set *set, const struct mapping_record *mapping,
			       const uint32_t related_pids[MAX_RELATED_PIDS]);
/* Both functions accept nullptr. */
struct binary *binary_hold(struct binary *binary);
void binary_drop(struct binary *binary);
/* Callable from any thread. Closing can block, so an I/O worker closes the file. */
void binary_destroy(struct binary *binary);

static inline struct binary *binary_resolve(struct binary *binary)
{
	return binary->same_as ? binary->same_as : binary;
}

static inline const char *binary_get_path(const struct binary *binary)
{
	return binary->first_mapping->path;
}
