#include "unwind/rule_cache.h"

enum {
	FIRST_SET_COUNT = 1 << 9,
	MAX_SET_COUNT = 1 << 15,
	GROWTH_FACTOR = 2,
	MAX_CFA_OFFSET = 1 << 23
};

static_assert(sizeof(struct rule_set) == 64, "a lookup reads one cache line");

static void allocate_sets(struct rule_cache *cache, size_t count)
{
	cache->sets = aligned_alloc(sizeof(struct rule_set), count * sizeof(struct rule_set));
	if (!cache->sets)
		alloc_fail();
	memset(cache->sets, 0, count * sizeof(struct rule_set));
	cache->set_mask = count - 1;
	cache->additions = 0;
}

void rule_cache_init(struct rule_cache *cache)
{
	cache->full_rows = alloc_zeroed(FULL_ROW_COUNT, sizeof(*cache->full_rows));
	allocate_sets(cache, FIRST_SET_COUNT);
}

void rule_cache_deinit(struct rule_cache *cache)
{
	free(cache->sets);
	for (size_t i = 0; i < FULL_ROW_COUNT; i++)
		free(cache->full_rows[i]);
	free(cache->full_rows);
}

static bool is_return_site(uint64_t site)
{
	return site >> 62 == SITE_RETURN;
}

/* A leaf address rarely recurs, so it does not evict a return address from way 0. */
static struct rule *evict_way(struct rule_cache *cache, uint32_t serial, uint64_t site)
{
	struct rule *ways = rule_cache_get_set(cache, serial, site)->ways;

	if (!ways[0].serial)
		return &ways[0];
	if (!is_return_site(site) && is_return_site(ways[0].site))
		return &ways[1];
	ways[1] = ways[0];
	return &ways[0];
}

static void grow_cache(struct rule_cache *cache)
{
	scoped(memory) struct rule_set *old = cache->sets;
	size_t count = cache->set_mask + 1;

	allocate_sets(cache, count * GROWTH_FACTOR);
	for (size_t i = 0; i < count; i++)
		for (const struct rule *rule = old[i].ways; rule < old[i].ways + RULE_WAYS; rule++)
			if (rule->serial)
				*evict_way(cache, rule->serial, rule->site) = *rule;
}

struct rule *rule_cache_add(struct rule_cache *cache, uint32_t serial, uint64_t site)
{
	struct rule *rule = rule_cache_find(cache, serial, site);

	if (!rule) {
		if (++cache->additions > RULE_WAYS * cache->set_mask &&
		    cache->set_mask + 1 < MAX_SET_COUNT)
			grow_cache(cache);
		rule = evict_way(cache, serial, site);
	}
	*rule = (struct rule){.site = site, .serial = serial, .saves.kind = RULE_NONE};
	return rule;
}

static bool pack_offset(const struct row *row, unsigned number, int16_t *out)
{
	*out = 0;
	if (!(row->changed & REGISTER_BIT(number)))
		return true;
	*out = (int16_t)row->rules[number].value;
	return row_has_rule(row, number, REGISTER_AT_OFFSET) && *out &&
	       *out == row->rules[number].value;
}

static bool pack_slot(const struct arch *arch, struct register_rule rule, int return_offset,
		      int8_t *out)
{
	int64_t distance = (int64_t)rule.value - return_offset;

	*out = SLOT_UNDEFINED;
	if (rule.kind != REGISTER_AT_OFFSET)
		return rule.kind == REGISTER_UNDEFINED;
	*out = (int8_t)(distance >> __builtin_ctz(arch->word_size));
	return *out * arch->word_size == distance && *out != SLOT_UNCHANGED &&
	       *out != SLOT_UNDEFINED;
}

static bool pack_row(const struct arch *arch, const struct row *row, struct rule *rule)
{
	uint64_t packable =
		arch->preserved | REGISTER_BIT(arch->fp) | REGISTER_BIT(arch->return_register);
	struct saves *saves = &rule->saves;
	int8_t *slot = saves->slots;

	if (row->is_signal_frame || row->is_cfa_saved ||
	    row->return_register != arch->return_register || (row->changed & ~packable) ||
	    row->cfa_register >= REGISTER_COUNT || row->cfa_offset < 0 ||
	    row->cfa_offset >= MAX_CFA_OFFSET ||
	    !pack_offset(row, arch->return_register, &saves->return_offset) ||
	    !pack_offset(row, arch->fp, &saves->fp_offset))
		return false;
	for (uint64_t remaining = arch->preserved; remaining;) {
		unsigned number = pop_lowest_register(&remaining);

		if ((row->changed & REGISTER_BIT(number)) &&
		    !pack_slot(arch, row->rules[number], saves->return_offset, slot))
			return false;
		slot++;
	}
	rule->cfa_register = row->cfa_register;
	rule->cfa_offset = row->cfa_offset;
	saves->kind = RULE_PACKED;
	if (saves->return_offset && !row->is_inferred && row->cfa_register == arch->sp)
		saves->kind = RULE_FROM_SP;
	if (saves->return_offset && !row->is_inferred && row->cfa_register == arch->fp)
		saves->kind = RULE_FROM_FP;
	return true;
}

static void unpack_row(const struct arch *arch, const struct rule *rule, struct row *row)
{
	const struct saves *saves = &rule->saves;
	const int8_t *slot = saves->slots;

	row_init(row, rule->cfa_register, rule->cfa_offset, arch->return_register);
	row->is_inferred = saves->flags & RULE_INFERRED;
	if (saves->flags & (RULE_LIKELY | RULE_WEAK))
		row->certainty = saves->flags & RULE_WEAK ? ROW_WEAK : ROW_LIKELY;
	if (saves->return_offset)
		row_set_rule(row, arch->return_register, REGISTER_AT_OFFSET, saves->return_offset);
	if (saves->fp_offset)
		row_set_rule(row, arch->fp, REGISTER_AT_OFFSET, saves->fp_offset);
	for (uint64_t remaining = arch->preserved; remaining;) {
		unsigned number = pop_lowest_register(&remaining);

		if (*slot != SLOT_UNCHANGED)
			row_set_rule(row, number,
				     *slot == SLOT_UNDEFINED ? REGISTER_UNDEFINED :
							       REGISTER_AT_OFFSET,
				     saves->return_offset + *slot * arch->word_size);
		slot++;
	}
}

static size_t get_full_row_index(const struct rule *rule)
{
	return ((rule->site + rule->serial) * UINT64_C(0x9e3779b97f4a7c15) >> 32) % FULL_ROW_COUNT;
}

void rule_cache_set_row(struct rule_cache *cache, const struct arch *arch, struct rule *rule,
			const struct row *row)
{
	if (row->is_inferred)
		rule->saves.flags |= RULE_INFERRED;
	if (row->certainty != ROW_CERTAIN)
		rule->saves.flags |= row->certainty == ROW_WEAK ? RULE_WEAK : RULE_LIKELY;
	if (row_is_root(row)) {
		rule->saves.kind = RULE_ROOT;
	} else if (!pack_row(arch, row, rule)) {
		struct full_row **entry = &cache->full_rows[get_full_row_index(rule)];

		if (!*entry)
			*entry = NEW(struct full_row);
		**entry = (struct full_row){rule->site, rule->serial, *row};
		rule->saves.kind = RULE_FULL_ROW;
	}
}

const struct row *rule_cache_get_row(const struct rule_cache *cache, const struct arch *arch,
				     const struct rule *rule, struct row *scratch)
{
	if (rule->saves.kind != RULE_FULL_ROW) {
		unpack_row(arch, rule, scratch);
		return scratch;
	}

	const struct full_row *entry = cache->full_rows[get_full_row_index(rule)];

	return entry->site == rule->site && entry->serial == rule->serial ? &entry->row : nullptr;
}
