/* Decodes the stack effects of a file's machine code. Addresses are ELF addresses. */
#pragma once

#include "unwind/unwinder.h"

enum { CODE_CHUNK_SIZE = 512, MAX_CODE_PEEK = 32, CODE_BUDGET = 1 << 19 };

enum flow {
	FLOW_NEXT,
	FLOW_PADDING,
	FLOW_SYSTEM_CALL,
	FLOW_THUNK_CALL, /* to code that only fetches its return address */
	/* The following flows may transfer control. */
	FLOW_BRANCH,
	FLOW_CALL,
	FLOW_INDIRECT_CALL,
	/* The following flows never reach the next instruction. */
	FLOW_JUMP,
	FLOW_INDIRECT_JUMP, /* a switch or a tail call */
	FLOW_RETURN,	    /* or a certain tail call */
	FLOW_STOP,	    /* a trap or an invalid instruction */
};

enum effect_kind {
	EFFECT_SET,   /* number = base + offset */
	EFFECT_LOAD,  /* number = [base + offset] */
	EFFECT_STORE, /* [base + offset] = number */
};

enum { NO_REGISTER = 0xff };

struct effect {
	uint8_t kind;
	uint8_t number; /* NO_REGISTER if an untracked value is stored */
	uint8_t base;
	int32_t offset;
};

/* The effects of a call are those seen after it returns. A return's own pop is left out. */
struct instruction {
	uint8_t size;
	uint8_t flow;
	uint8_t effect_count;
	struct effect effects[3];
	uint64_t clobbered; /* registers that get other values, after the effects */
	uint64_t target;    /* of a branch, jump or direct call */
};

constexpr size_t DECODE_CACHE_SIZE = 2048;

/* Direct-mapped by address. The searches of one inference decode the same instructions often. */
struct decode_cache {
	uint64_t valid_bits[DECODE_CACHE_SIZE / 64];
	struct {
		uint64_t address;
		struct instruction instruction;
	} entries[DECODE_CACHE_SIZE];
};

struct code {
	const struct arch *arch;
	struct code_source *source;
	const struct code_region *region;
	int64_t budget; /* charged for reading and decoding; once it is spent, nothing decodes */
	enum lookup lookup_status; /* the first failed read's result, or LOOKUP_FOUND */
	bool has_chunk;
	uint64_t chunk_address;
	uint8_t chunk[CODE_CHUNK_SIZE];
	struct decode_cache cache;
};

enum call_kind { CALL_NONE, CALL_DIRECT, CALL_INDIRECT };

void code_init(struct code *code, const struct arch *arch, struct code_source *source,
	       const struct code_region *region);
/* Returns MAX_CODE_PEEK bytes at `address`, valid until the next call. Unreadable bytes are 0. */
const uint8_t *code_peek_bytes(struct code *code, uint64_t address);
void code_decode(struct code *code, uint64_t address, struct instruction *out);
/* Returns the kind of call that ends at `address`. Sets `target` for a direct call. */
enum call_kind code_find_call_before(struct code *code, uint64_t address, uint64_t *target);

static inline bool code_matches(struct code *code, uint64_t address, const char *bytes, size_t size)
{
	return memcmp(code_peek_bytes(code, address), bytes, size) == 0;
}

static inline void instruction_add_effect(struct instruction *instruction, enum effect_kind kind,
					  unsigned number, unsigned base, int32_t offset)
{
	instruction->effects[instruction->effect_count++] =
		(struct effect){kind, number, base, offset};
}

static inline bool flow_is_call(enum flow flow)
{
	return flow == FLOW_CALL || flow == FLOW_INDIRECT_CALL;
}
