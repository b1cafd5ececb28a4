#include "unwind/jit_leaf.h"

#include "base/hash.h"

/* In the rule cache, no file has this serial. Its sites are hashes of the copied code. */
constexpr uint32_t LEAF_CODE_SERIAL = UINT32_MAX;

/* Addresses of the copied code. The chunk at 0 includes it and the decoder's look-behind. */
enum {
	COPY_START = 64,
	COPY_PC = COPY_START + LEAF_CODE_BEFORE,
	COPY_END = COPY_START + LEAF_CODE_SIZE
};

struct copied_code {
	struct code_source source;
	const uint8_t *bytes;
};

#define STARTS_WITH(position, bytes) (memcmp(position, bytes, sizeof(bytes) - 1) == 0)

#define PUSH_FP "\x55"
#define SUB_FROM_SP "\x48\x81\xec"  /* and 4 bytes */
#define STORE_FP "\x48\x89\x6c\x24" /* and 1 byte, its offset from sp */
#define ADD_TO_FP "\x48\x83\xc5"    /* and 1 byte */
#define ARM64_RET "\xc0\x03\x5f\xd6"

enum { SUB_SIZE = 7, STORE_SIZE = 5, COPY_SIZE = 3, WORD = 8 };

static enum lookup read_copied_code(struct code_source *source, const struct code_region *region,
				    uint64_t address, size_t size, uint8_t *out)
{
	memset(out, 0, size);
	memcpy(out + COPY_START, container_of(source, struct copied_code, source)->bytes,
	       LEAF_CODE_SIZE);
	return LOOKUP_FOUND;
}

static bool copies_sp_to_fp(const uint8_t *position)
{
	return STARTS_WITH(position, "\x48\x89\xe5") || STARTS_WITH(position, "\x48\x8b\xec");
}

static bool changes_frame(const struct arch *arch, const struct instruction *instruction)
{
	for (int i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if (effect->number == arch->sp || effect->number == arch->fp)
			return true;
	}
	return instruction->clobbered & (REGISTER_BIT(arch->sp) | REGISTER_BIT(arch->fp));
}

static void init_frameless_row(struct row *row, const struct arch *arch, int32_t pushed)
{
	row_init(row, arch->sp, pushed + WORD, arch->return_register);
	row_set_rule(row, arch->return_register, REGISTER_AT_OFFSET, -WORD);
}

/* A small frame: sub rsp, n + 8; mov [rsp + n], rbp; mov rbp, rsp; add rbp, n. */
static bool is_inside_prologue(const struct arch *arch, const uint8_t *pc, struct row *out)
{
	if (copies_sp_to_fp(pc) && STARTS_WITH(pc - STORE_SIZE, STORE_FP)) {
		init_frameless_row(out, arch, pc[-1] + WORD);
	} else if (copies_sp_to_fp(pc) && STARTS_WITH(pc - 1, PUSH_FP)) {
		init_frameless_row(out, arch, WORD);
	} else if (STARTS_WITH(pc, STORE_FP) && copies_sp_to_fp(pc + STORE_SIZE)) {
		init_frameless_row(out, arch, pc[STORE_SIZE - 1] + WORD);
	} else if (STARTS_WITH(pc, ADD_TO_FP) && copies_sp_to_fp(pc - COPY_SIZE)) {
		init_frameless_row(out, arch, pc[strlen(ADD_TO_FP)] + WORD);
		row_set_rule(out, arch->fp, REGISTER_AT_OFFSET, -2 * WORD);
	} else {
		return false;
	}
	return true;
}

static bool starts_prologue(const uint8_t *position)
{
	return (STARTS_WITH(position, PUSH_FP) && copies_sp_to_fp(position + 1)) ||
	       (STARTS_WITH(position, SUB_FROM_SP) && STARTS_WITH(position + SUB_SIZE, STORE_FP));
}

static bool find_x86_row(struct code *code, const uint8_t *pc, struct row *out)
{
	const struct arch *arch = code->arch;
	struct instruction instruction = {0};

	if (is_inside_prologue(arch, pc, out))
		return true;
	/* Branches here lead to slow paths, which have the same frame. */
	for (uint64_t position = COPY_PC; position < COPY_END; position += instruction.size) {
		code_decode(code, position, &instruction);
		if (position + instruction.size > COPY_END)
			return false;
		if (instruction.flow == FLOW_RETURN ||
		    starts_prologue(code_peek_bytes(code, position))) {
			init_frameless_row(out, arch, 0);
			return true;
		}
		if (instruction.flow > FLOW_BRANCH || changes_frame(arch, &instruction))
			return false;
	}
	return false;
}

static bool init_link_register_row(const struct arch *arch, int32_t pushed, struct row *out)
{
	row_init(out, arch->sp, pushed, arch->return_register);
	return pushed >= 0;
}

/* No frame exists if the code reaches a prologue or a return with fp and lr unchanged. */
static bool find_arm64_row(struct code *code, struct row *out)
{
	const struct arch *arch = code->arch;
	const uint64_t record = REGISTER_BIT(arch->fp) | REGISTER_BIT(arch->return_register);
	struct instruction instruction;
	uint64_t target = 0; /* of the last branch: a prologue may branch over a jump */
	int32_t popped = 0;

	for (uint64_t position = COPY_PC; position < COPY_END;) {
		if (STARTS_WITH(code_peek_bytes(code, position), ARM64_RET))
			return init_link_register_row(arch, popped, out);
		code_decode(code, position, &instruction);
		target = instruction.target ?: target;
		if (flow_is_call(instruction.flow) || instruction.clobbered & record ||
		    (instruction.flow >= FLOW_JUMP && target <= position))
			return false;
		position = instruction.flow >= FLOW_JUMP ? target : position + instruction.size;
		for (int i = 0; i < instruction.effect_count; i++) {
			const struct effect *effect = &instruction.effects[i];
			bool is_from_sp = effect->kind == EFFECT_SET && effect->base == arch->sp;

			if (is_from_sp && effect->number == arch->fp)
				return init_link_register_row(
					arch, popped + effect->offset + 2 * WORD, out);
			if (is_from_sp && effect->number == arch->sp)
				popped += effect->offset;
			if (effect->kind != EFFECT_STORE && REGISTER_BIT(effect->number) & record)
				return false;
		}
	}
	return false;
}

static bool decode_row(const struct arch *arch, const struct unwind_input *input, struct row *out)
{
	struct copied_code copy = {{.read_code = read_copied_code}, input->leaf_code};
	struct code code;

	code_init(&code, arch, &copy.source, nullptr);
	if (input->arch == UNWIND_ARM64)
		return find_arm64_row(&code, out);
	return input->arch == UNWIND_X86_64 &&
	       find_x86_row(&code, input->leaf_code + LEAF_CODE_BEFORE, out);
}

bool jit_leaf_find_row(struct walk *walk, struct row *out)
{
	uint64_t key = XXH3_64bits(walk->input->leaf_code, LEAF_CODE_SIZE) + walk->input->arch;

	/* Nearly all samples are in a function's body, so only that result is cached. */
	if (rule_cache_find(walk->cache, LEAF_CODE_SERIAL, key))
		return false;
	if (decode_row(walk->arch, walk->input, out))
		return true;
	rule_cache_add(walk->cache, LEAF_CODE_SERIAL, key);
	return false;
}
