/* Shorthand for the unwinder's tests, which write CFI and code as bytes. */
#pragma once

#include "unit.h"

#include "synthetic_process.h"

/* ELF addresses of functions, 0x100 bytes each. ROOT has an undefined return address. */
enum {
	ROOT = TEXT,
	OUTER = TEXT + 0x100,
	INNER = TEXT + 0x200,
	LEAF = TEXT + 0x300,
	STUB = TEXT + 0x400
};
enum { SIZE = 0x100, CALL = 0x20 /* each has a call that ends here */, SP = STACK + 0x100 };

#define RETURN_TO(function) (BIAS + (function) + CALL)
#define IN(function) ((function) + CALL - 1)
#define WORDS(...) \
	(const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)
#define PROCESS(arch) \
	scoped(synthetic_process) struct synthetic_process *process = create_process_with_root(arch)
#define FDE(start, program) synthetic_add_fde(process, start, SIZE, BYTES(program), false)
#define CODE(address, code) synthetic_write_code(process, address, BYTES(code))
#define ARM64_CODE(address, ...)                                          \
	synthetic_write_code(process, address, (uint32_t[]){__VA_ARGS__}, \
			     sizeof((uint32_t[]){__VA_ARGS__}))
#define STORE(address, ...) store_words(process, address, WORDS(__VA_ARGS__))
/* Unwinds twice, because the second run takes its rules from the cache. */
#define EXPECT(pc, sp, status, ...)                         \
	for (int iteration = 0; iteration < 2; iteration++) \
	assert_result(synthetic_unwind_stack(process, pc, sp), status, WORDS(__VA_ARGS__))

static inline struct synthetic_process *create_process_with_root(enum unwind_arch arch)
{
	struct synthetic_process *process = synthetic_process_create(arch);

	synthetic_add_fde(process, ROOT, SIZE,
			  (uint8_t[]){DW_CFA_undefined, process->arch->return_register}, 2, false);
	for (uint64_t function = ROOT; function <= INNER; function += SIZE) {
		if (arch == UNWIND_ARM64)
			ARM64_CODE(function + CALL - 4, 0xd63f0020); /* blr x1 */
		else
			CODE(function + CALL - 2, "\xff\xd0"); /* call *%rax */
	}
	return process;
}

static inline void store_words(struct synthetic_process *process, uint64_t address,
			       const uint64_t *words, size_t count)
{
	size_t size = process->arch->word_size;

	for (size_t i = 0; i < count; i++)
		memcpy(process->stack + (address - STACK) + i * size, &words[i], size);
}

static inline void assert_result(struct unwind_result result, enum stack_status status,
				 const uint64_t *addresses, size_t count)
{
	assert_false(result.pending);
	for (size_t i = 0; i < MIN(count, result.count); i++)
		assert_int_equal(result.frames[i].address, addresses[i]);
	assert_int_equal(result.count, count);
	assert_int_equal(result.status, status);
}
