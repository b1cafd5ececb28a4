#include "unwind/inference/caller_check.h"

#include "unwind/inference/heuristics.h"
#include "unwind/inference/inference.h"

/* No ELF address has this bit, so these keys cannot equal a rule's. */
constexpr uint64_t CALL_KEY_BIT = UINT64_C(1) << 61;

/* Follows the code from the target of the call before `return_address`. The result is cached. */
static enum call_match match_call(struct walk *walk, const struct site *site, const struct row *row,
				  uint64_t return_address)
{
	const struct code_region *region = &site->region;

	if (!region_contains(region, return_address - 1))
		return CALL_MATCH_UNKNOWN;

	uint64_t return_pc = return_address - region->bias, target;
	uint64_t key =
		(site_get_key(site) ^ return_pc * UINT64_C(0x9e3779b97f4a7c15)) | CALL_KEY_BIT;
	const struct rule *cached = rule_cache_find(walk->cache, region->serial, key);
	enum call_match match = CALL_MATCH_UNKNOWN;
	struct code code;

	if (cached)
		return cached->cfa_offset;
	walk_open_code(walk, site, &code);
	if (code_find_call_before(&code, return_pc, &target) == CALL_DIRECT)
		match = infer_call_match(&code, target, site->pc - region->bias, row);
	if (!walk_close_code(walk, &code))
		return CALL_MATCH_REFUTED;
	rule_cache_add(walk->cache, region->serial, key)->cfa_offset = match;
	return match;
}

bool caller_check_accepts(struct walk *walk, const struct site *site, const struct row *row,
			  uint64_t sp, uint64_t cfa, uint64_t return_address)
{
	enum call_match match = match_call(walk, site, row, return_address);

	if (match != CALL_MATCH_UNKNOWN)
		return match == CALL_MATCH_CONFIRMED;
	/* A rule that overestimates the frame size skips the true return address. */
	return row->certainty == ROW_LIKELY || arch_has_link_register(walk->arch) ||
	       !heuristic_range_has_return_address(walk, sp, cfa - walk->arch->word_size);
}
