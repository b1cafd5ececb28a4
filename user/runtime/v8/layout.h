/*
 * The object layouts of one V8 build. Most come from the v8dbg_* constants that it exports. The
 * rest are known for each version, so other versions are not supported.
 */
#pragma once

#include "abi/v8.h"
#include "elf/elf_file.h"

enum v8_constant : uint8_t {
	V8_TAGGED_SIZE,
	/* Field offsets. */
	V8_FUNCTION_SHARED,
	V8_SHARED_NAME,
	V8_SHARED_SCRIPT,
	V8_SHARED_LENGTH,
	V8_SHARED_FLAGS,
	V8_BYTECODE_DATA,
	/* Indexes in DeoptimizationData. */
	V8_DEOPT_INLINED_COUNT,
	V8_DEOPT_LITERALS,
	V8_DEOPT_INLINING_POSITIONS,
	V8_CODE_KIND_BASELINE, /* Maglev and TurboFan follow it */
	/* Instance types. */
	V8_TYPE_SHARED_INFO,
	V8_TYPE_SCOPE_INFO,
	V8_TYPE_SCRIPT,
	V8_TYPE_DEBUG_INFO,
	V8_TYPE_BYTECODE,
	V8_TYPE_INTERPRETER_DATA,
	V8_TYPE_CODE,
	V8_TYPE_INSTRUCTION_STREAM,
	/* Frame types. */
	V8_FRAME_REGEXP,
	V8_FRAME_WASM,
	V8_CONSTANT_COUNT,
};

/* What V8 does not export. */
struct v8_version {
	uint8_t major, minor;
	uint8_t regexp_code_kind;
	/* Field offsets. */
	uint8_t code_data; /* DeoptimizationData or bytecode; the position table follows it */
	uint8_t code_flags;
	uint8_t code_instruction_size;
	uint8_t bytecode_positions;
	uint8_t scope_flags; /* a Smi's value is in its upper half */
	uint8_t scope_locals;
	bool wraps_deopt_shared_info;
	bool has_breakable_positions;
};

constexpr size_t V8_OPERAND_SCALE_COUNT = 3;
constexpr size_t V8_MAX_BYTECODE_COUNT = 256;

struct v8_layout {
	char unsupported_reason[96]; /* if not empty, only the builtins' range is valid */
	struct v8_version version;
	uint16_t constants[V8_CONSTANT_COUNT];
	/* The ELF addresses of the embedded builtins; both 0 if they were not found. */
	uint64_t builtins_start;
	uint64_t builtins_end;
	/* By operand scale and opcode. All zero if the file has no symbol for the table. */
	uint8_t bytecode_sizes[V8_OPERAND_SCALE_COUNT][V8_MAX_BYTECODE_COUNT];
};

/* Returns false if `elf` does not contain V8. Reads the file. */
bool v8_layout_read(const struct elf_file *elf, struct v8_layout *out);
struct v8_settings v8_layout_get_settings(const struct v8_layout *layout);

static inline bool v8_layout_is_builtin(const struct v8_layout *layout, uint64_t elf_address)
{
	return elf_address - layout->builtins_start < layout->builtins_end - layout->builtins_start;
}
