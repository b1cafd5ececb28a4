/* Finds the rule for an address in a file: from CFI if present, otherwise from machine code. */
#pragma once

#include "unwind/walk.h"

/* Results are valid until the next call, and nullptr if code is unavailable or the budget is spent.
 */

/* Derives the rule for `site` without a cache lookup, and caches it. */
struct rule *site_rule_derive(struct walk *walk, const struct site *site);
/* Also sets RULE_AFTER_CALL and RULE_AFTER_INDIRECT_CALL, which requires reading the code. */
struct rule *site_rule_get_with_call_flags(struct walk *walk, const struct site *site);

static inline struct rule *site_rule_get(struct walk *walk, const struct site *site)
{
	struct rule *rule = rule_cache_find(walk->cache, site->region.serial, site_get_key(site));

	return rule ? rule : site_rule_derive(walk, site);
}
