/*
 * Caches unwind rules by file and ELF address, for all processes that map the file. Nearly every
 * row packs into half a cache line; the others are stored unpacked in a smaller table.
 */
#pragma once

#include "unwind/arch.h"

/* What a frame's pc points to. */
enum site_kind {
	SITE_RETURN,	  /* the pc is a return address */
	SITE_INTERRUPTED, /* the instruction at the pc has not executed */
	SITE_SYSTEM_CALL, /* the pc follows a system call instruction */
	SITE_BAD_CFI,	  /* interrupted, and the CFI yielded no valid caller */
};

/* Returns the value to subtract from a pc for an address in the current instruction. */
static inline unsigned site_get_pc_adjustment(enum site_kind kind)
{
	return kind == SITE_RETURN || kind == SITE_SYSTEM_CALL;
}

enum rule_kind {
	/* RULE_FROM_SP and RULE_FROM_FP: a CFI row whose return address is on the stack. */
	RULE_FROM_SP,
	RULE_FROM_FP,
	RULE_PACKED, /* any other packed row */
	RULE_FULL_ROW,
	RULE_CUSTOM, /* cfa_register and cfa_offset hold a struct custom_rule */
	RULE_ROOT,
	RULE_NONE,
	RULE_MALFORMED,
};

enum rule_flag {
	RULE_INFERRED = 1,
	RULE_SYNTHETIC_RETURN =
		2,	       /* a return address that no call pushed: a trampoline's first byte */
	RULE_CALL_CHECKED = 4, /* the next two flags are valid */
	RULE_AFTER_CALL = 8,
	RULE_AFTER_INDIRECT_CALL = 16,
	RULE_LIKELY = 32, /* enum row_certainty */
	RULE_WEAK = 64,
};

enum { SLOT_UNCHANGED = 0, SLOT_UNDEFINED = INT8_MIN };

/* The locations at which a frame saved its caller's registers. */
struct saves {
	int16_t return_offset;		       /* from the CFA; 0 if it is still in its register */
	int16_t fp_offset;		       /* likewise */
	int8_t slots[MAX_PRESERVED_REGISTERS]; /* arch.preserved, in words from return_offset */
	uint8_t kind;			       /* enum rule_kind */
	uint8_t flags;			       /* enum rule_flag */
};

struct rule {
	uint64_t site;
	uint32_t serial; /* 0 in an empty entry */
	int32_t cfa_offset : 24;
	uint32_t cfa_register : 8;
	struct saves saves;
};

enum { RULE_WAYS = 2, FULL_ROW_COUNT = 256 };

struct rule_set {
	_Alignas(64) struct rule ways[RULE_WAYS];
};

struct full_row {
	uint64_t site;
	uint32_t serial;
	struct row row;
};

/* The cache starts small and doubles as it fills, up to MAX_SET_COUNT sets. */
struct rule_cache {
	struct rule_set *sets;
	uint64_t set_mask;
	size_t additions;	     /* since the last resize */
	struct full_row **full_rows; /* FULL_ROW_COUNT, each allocated on first use */
};

void rule_cache_init(struct rule_cache *cache);
void rule_cache_deinit(struct rule_cache *cache);

/* Returns the cache key for ELF address `pc`. */
static inline uint64_t rule_make_key(uint64_t pc, enum site_kind kind)
{
	return pc ^ (uint64_t)kind << 62;
}

/* The low address bits are uniform enough, and hashing would add latency to every step. */
static inline struct rule_set *rule_cache_get_set(const struct rule_cache *cache, uint32_t serial,
						  uint64_t site)
{
	return &cache->sets[(site + serial * 0x9e3779b1U) & cache->set_mask];
}

/* Returns nullptr on a miss. The rule is valid until the next rule_cache_add(). */
static inline struct rule *rule_cache_find(const struct rule_cache *cache, uint32_t serial,
					   uint64_t site)
{
	struct rule *ways = rule_cache_get_set(cache, serial, site)->ways;

	if (__builtin_expect(ways[0].site == site && ways[0].serial == serial, true))
		return &ways[0];
	return ways[1].site == site && ways[1].serial == serial ? &ways[1] : nullptr;
}

/* Adds a rule of kind RULE_NONE, or resets the existing rule for `site`. */
struct rule *rule_cache_add(struct rule_cache *cache, uint32_t serial, uint64_t site);
void rule_cache_set_row(struct rule_cache *cache, const struct arch *arch, struct rule *rule,
			const struct row *row);
/* Returns the row of `rule`, possibly unpacked into `scratch`, or nullptr if it was evicted. */
const struct row *rule_cache_get_row(const struct rule_cache *cache, const struct arch *arch,
				     const struct rule *rule, struct row *scratch);
