/*
 * Distinguishes functions that share a name. Each gets a qualifier: the end of its file's path,
 * without debug info its address, and in a comparison its module. Lines are never part of it.
 */
#pragma once

#include "format/source_paths.h"
#include "profile/sample_aggregator.h"

struct identity_call {
	uint32_t name_group; /* shared by all calls with this name */
	uint32_t symbol;     /* of an outermost native call; else 0 */
	string_id file;	     /* that defines the function; 0 if unknown */
	uint32_t module;     /* in `texts` */
	uint32_t qualifier;  /* in `texts` */
};

/* Zero-initialize before use. */
struct function_identities {
	bool is_built;
	struct source_paths paths;
	struct intern_table texts;
	VECTOR(uint32_t) first_call_of_frame;
	VECTOR(struct identity_call) calls;
};

/* Covers the frames that profile has now. Call it once all source lines have arrived. */
void identities_build(struct function_identities *identities, const struct profile *profile);
/* Like identities_build(), for two sides that share a profile and may be different builds. */
void identities_build_for_comparison(struct function_identities *identities,
				     const struct sample_aggregator *before,
				     const struct sample_aggregator *after);
/* Returns "" if the name of that call of frame is unambiguous. */
const char *identities_get_qualifier(const struct function_identities *identities, frame_id frame,
				     size_t call_index);
/* Frees the tables and zeroes `identities`. */
void function_identities_release(struct function_identities *identities);

/* Returns the length of `name` without a clone suffix such as ".cold" or " [clone .isra.0]". */
size_t name_get_size_without_clone(const char *name);
