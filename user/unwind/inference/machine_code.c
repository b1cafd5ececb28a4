#include "unwind/inference/machine_code.h"

#include "unwind/arch.h"

enum { CHUNK_COST = 64, DECODE_COST = 8 };

/* A file's code may be split over several mappings. */
#define MAX_CALL_OVERSHOOT (UINT64_C(64) << 20)

void code_init(struct code *code, const struct arch *arch, struct code_source *source,
	       const struct code_region *region)
{
	code->arch = arch;
	code->source = source;
	code->region = region;
	code->budget = CODE_BUDGET;
	code->lookup_status = LOOKUP_FOUND;
	code->has_chunk = false;
	memset(code->cache.valid_bits, 0, sizeof(code->cache.valid_bits));
}

const uint8_t *code_peek_bytes(struct code *code, uint64_t address)
{
	if (code->has_chunk && address - code->chunk_address <= CODE_CHUNK_SIZE - MAX_CODE_PEEK)
		return code->chunk + (address - code->chunk_address);

	/* Code is scanned in both directions, so the chunk starts before `address`. */
	code->chunk_address = address - MIN(address, CODE_CHUNK_SIZE / 4);
	code->has_chunk = true;
	code->budget -= CHUNK_COST;

	enum lookup lookup = code->source->read_code(
		code->source, code->region, code->chunk_address, CODE_CHUNK_SIZE, code->chunk);

	code->lookup_status = code->lookup_status ?: lookup;
	if (lookup != LOOKUP_FOUND)
		memset(code->chunk, 0, CODE_CHUNK_SIZE);
	return code->chunk + (address - code->chunk_address);
}

void code_decode(struct code *code, uint64_t address, struct instruction *out)
{
	*out = (struct instruction){.size = code->arch->instruction_alignment, .flow = FLOW_STOP};
	code->budget -= DECODE_COST;
	if (code->budget < 0 || code->lookup_status)
		return;

	size_t index = address % DECODE_CACHE_SIZE;
	uint64_t *valid_bits = &code->cache.valid_bits[index / 64];
	uint64_t bit = UINT64_C(1) << index % 64;

	if (*valid_bits & bit && code->cache.entries[index].address == address) {
		*out = code->cache.entries[index].instruction;
		return;
	}
	code->arch->decode(code, address, out);
	*valid_bits |= bit;
	code->cache.entries[index].address = address;
	code->cache.entries[index].instruction = *out;
}

enum call_kind code_find_call_before(struct code *code, uint64_t address, uint64_t *target)
{
	const struct code_region *region = code->region;
	struct instruction call;

	for (const uint8_t *size = code->arch->call_sizes; *size; size++) {
		code_decode(code, address - *size, &call);
		if (call.size != *size)
			continue;
		if (call.flow == FLOW_INDIRECT_CALL)
			return CALL_INDIRECT;
		*target = call.target;
		/* Any byte may look like a call's opcode, but few targets are near the mapping. */
		if ((call.flow == FLOW_CALL || call.flow == FLOW_THUNK_CALL) &&
		    call.target + region->bias - region->start + MAX_CALL_OVERSHOOT <
			    region->end - region->start + 2 * MAX_CALL_OVERSHOOT)
			return CALL_DIRECT;
	}
	return CALL_NONE;
}
