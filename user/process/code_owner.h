/*
 * An object that symbolizes frames: a file, the kernel or a runtime's code. The drain thread
 * creates owners and passes frames as (owner, address); the output thread symbolizes them. An owner
 * is never freed directly: it is retired through the queue, after the last sample that refers to
 * it.
 */
#pragma once

#include "profile/event.h"

struct naming {
	struct profile *profile;
	uint32_t generation; /* of the profile's ids; from 1 */
	bool include_lines;  /* false with --no-inline */
	/* After profile_set_lines(), an owner appends the address here to notify the sink. */
	VECTOR(struct symbols) resolved_symbols;
};

/* Embed this struct, and use container_of. The callbacks run on the output thread. */
struct code_owner {
	/* Called once for each address, and again after the profile has been cleared. */
	struct frame (*describe)(struct code_owner *owner, uint64_t address, struct naming *naming);
	void (*destroy)(struct code_owner *owner, struct naming *naming);
	uint32_t serial; /* from code_owner_allocate_serial() */
};

/* Returns a new nonzero serial number. */
uint32_t code_owner_allocate_serial(void);
