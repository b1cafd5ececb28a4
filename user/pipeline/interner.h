/* Assigns profile ids and a phase to queued samples. For the output thread. */
#pragma once

#include "pipeline/id_cache.h"
#include "pipeline/phases.h"
#include "pipeline/queue.h"

struct interner {
	struct naming naming;
	struct id_cache frames;
	struct phase_cache phases;
	VECTOR(frame_id) stack;
	bool has_full_command_lines; /* as in struct recording */
};

/* Returns the interned sample. Its `stack` is 0 if `entry` has no frames. */
struct sample interner_add(struct interner *interner, const struct queued *entry);
/* Returns the bytes in use, including the profile's tables. */
size_t interner_get_memory(const struct interner *interner);
/* Frees all cached ids. Call it when the profile is cleared. */
void interner_clear_ids(struct interner *interner);
