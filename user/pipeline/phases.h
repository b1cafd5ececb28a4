/* Infers the phase of a process from a stack. For the output thread. */
#pragma once

#include "profile/event.h"

/* Indexed by frame id, so it must be cleared with the profile. Zero-initialized. */
struct phase_cache {
	VECTOR(uint8_t) roles_by_frame;
};

/* Returns PHASE_UNKNOWN if `stack` does not determine the phase. */
enum phase phase_infer_from_stack(struct phase_cache *cache, const struct profile *profile,
				  stack_id stack, enum stack_status status);
void phase_cache_deinit(struct phase_cache *cache);
