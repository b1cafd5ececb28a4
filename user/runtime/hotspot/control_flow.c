#include "runtime/hotspot/control_flow.h"

#include "unwind/arch.h"
#include "unwind/inference/machine_code.h"

constexpr unsigned MAX_FOLLOWED_JUMPS = 16;

struct code_copy {
	struct code_source source;
	struct reader bytes;
};

static enum lookup read_code_copy(struct code_source *source, const struct code_region *region,
				  uint64_t offset, size_t size, uint8_t *out)
{
	struct reader bytes = container_of(source, struct code_copy, source)->bytes;

	reader_read_bytes(&bytes, offset);
	memset(out, 0, size);
	memcpy(out, bytes.at, MIN(size, reader_get_remaining(&bytes)));
	return LOOKUP_FOUND;
}

uint32_t control_flow_find_scope(const struct code_blob *blob, const struct arch *arch,
				 uint64_t address)
{
	struct code_copy copy = {{.read_code = read_code_copy},
				 reader_make(blob->code.data, blob->code.size)};
	const struct blob_position *next = code_blob_find_position(blob, address + 1);
	uint64_t offset = address - blob->code_start;
	struct instruction instruction;
	struct code code;

	code_init(&code, arch, &copy.source, nullptr);
	for (unsigned jump_count = 0; offset < blob->code.size && code.budget > 0;) {
		if (next && offset >= next->offset)
			break;
		code_decode(&code, offset, &instruction);
		offset += MAX(instruction.size, arch->instruction_alignment);
		if (instruction.flow < FLOW_JUMP || instruction.flow == FLOW_STOP)
			continue;
		if (instruction.flow != FLOW_JUMP || instruction.target >= blob->code.size ||
		    jump_count++ == MAX_FOLLOWED_JUMPS)
			return 0;
		offset = instruction.target;
		next = code_blob_find_position(blob, blob->code_start + offset + 1);
	}
	return next ? next->scope : 0;
}
