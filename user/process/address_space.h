/*
 * A process's executable mappings at one time. Copy-on-write: a forked child or a deferred sample
 * that holds a reference keeps the earlier mappings. For the drain thread.
 */
#pragma once

#include "process/binary.h"

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	struct binary *binary; /* a reference; nullptr for anonymous memory */
};

struct address_space {
	size_t references;
	/* In descending order: the kernel allocates addresses downwards, so most are appended. */
	VECTOR(struct mapping) mappings;
	/* The mappings from before the process was tracked, or nullptr. Filled asynchronously. */
	struct address_space *inherited;
	bool is_pending; /* in an `inherited` space: /proc has not been read yet */
};

struct address_space *address_space_create(void);
struct address_space *address_space_hold(struct address_space *space);
void address_space_drop(struct address_space *space);

/* Takes the mapping's reference, and replaces *space by a copy first if it is shared. */
void address_space_map(struct address_space **space, struct mapping mapping);
/* Like address_space_map(), but modifies a pending `space` in place, for all its holders. */
void address_space_fill(struct address_space *space, struct mapping mapping);
bool address_space_overlaps(const struct address_space *space, uint64_t start, uint64_t end);
/* Borrows the binary. An inherited mapping is clipped to exclude newer mappings. */
bool address_space_find(const struct address_space *space, uint64_t address, struct mapping *out);
/* Finds the lowest mapping in [start, end), clipped to that range. Borrows the binary. */
bool address_space_find_next(const struct address_space *space, uint64_t start, uint64_t end,
			     struct mapping *out);

static inline bool address_space_is_pending(const struct address_space *space)
{
	return space->inherited && space->inherited->is_pending;
}
