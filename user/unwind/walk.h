/* The state of one stack walk, including the code regions that it has looked up. */
#pragma once

#include "unwind/inference/machine_code.h"
#include "unwind/rule_cache.h"

enum { MAX_CACHED_REGIONS = 16 };

constexpr size_t SECTION_COPY_SIZE = 64;

struct walk {
	const struct arch *arch;
	const struct unwind_input *input;
	struct code_source *source;
	struct rule_cache *cache;
	struct stack_memory memory;
	uint64_t address_mask; /* strips the signature from a return address */
	int64_t budget;	       /* for decoding CFI and code: about a byte or an operation each */
	enum lookup lookup_status; /* any value but LOOKUP_FOUND ends the walk */
	size_t regions_found;
	struct code_region regions[MAX_CACHED_REGIONS];
	uint32_t copied_sections; /* a bit for each valid entry of section_copies */
	uint64_t section_copies[SECTION_TYPE_COUNT][SECTION_COPY_SIZE / sizeof(uint64_t)];
};

/* A frame's code location. */
struct site {
	uint64_t pc; /* in the process */
	enum site_kind kind;
	struct code_region region;
};

/* Sets `out` for `pc` without its signature. Returns false if no code region is available. */
bool walk_locate(struct walk *walk, uint64_t pc, enum site_kind kind, struct site *out);
void walk_open_code(struct walk *walk, const struct site *site, struct code *code);
/* Returns false if a read of `code` failed, which invalidates all results derived from it. */
bool walk_close_code(struct walk *walk, const struct code *code);
/*
 * Returns a writable copy of the first SECTION_COPY_SIZE bytes of the sample's section, padded with
 * zeros. A frame unwinder keeps its state there; each walk starts from the section's content.
 */
void *walk_get_section_copy(struct walk *walk, enum section_type type);

static inline uint64_t site_get_key(const struct site *site)
{
	return rule_make_key(site->pc - site->region.bias, site->kind);
}

static inline bool region_contains(const struct code_region *region, uint64_t address)
{
	return address - region->start < region->end - region->start;
}

/* Returns the cached region that contains `address`, or nullptr. */
static inline const struct code_region *walk_find_cached_region(const struct walk *walk,
								uint64_t address)
{
	for (size_t i = 0; i < MIN(walk->regions_found, MAX_CACHED_REGIONS); i++)
		if (region_contains(&walk->regions[i], address))
			return &walk->regions[i];
	return nullptr;
}

static inline uint64_t make_low_mask(unsigned count)
{
	return UINT64_MAX >> (64 - count);
}
