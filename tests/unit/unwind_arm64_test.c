/* Synthetic stacks on arm64. */
#include "synthetic_stacks.h"

enum { X29 = 29, LR = 30 };

static void test_leaves_and_signed_addresses_are_unwound(void **state)
{
	PROCESS(UNWIND_ARM64);

	FDE(LEAF, "");
	FDE(INNER,
	    "\x2d\x0e\x20\x9d\x04\x9e\x03"); /* signed; CFA = sp + 32; x29 and lr at its bottom */
	FDE(OUTER, "\x2d\x0e\x10\x9d\x02\x9e\x01");
	synthetic_set_register(process, LR, RETURN_TO(INNER));
	/* Signatures for 48 and for 39 bits of address. */
	STORE(SP, 0, RETURN_TO(OUTER) | 0x005a000000000000, 0, 0, 0,
	      RETURN_TO(ROOT) | 0x0071a58000000000);
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(INNER), IN(OUTER), IN(ROOT));
	/* A caller cannot have left its return address in lr. */
	synthetic_set_register(process, LR, RETURN_TO(LEAF));
	EXPECT(BIAS + LEAF, SP, STACK_BAD_UNWIND_INFO, LEAF, IN(LEAF));
}

static void test_code_without_cfi_is_unwound(void **state)
{
	PROCESS(UNWIND_ARM64);

	/* paciasp; stp x29, lr, [sp, #-32]!; mov x29, sp; blr x1; ldp x29, lr, [sp], #32; autiasp;
	 * ret */
	ARM64_CODE(STUB, 0xd503233f, 0xa9be7bfd, 0x910003fd, 0xd63f0020, 0xa8c27bfd, 0xd50323bf,
		   0xd65f03c0);
	/* A PLT entry: adrp x16; ldr x17, [x16]; add x16, x16, #0; br x17 */
	ARM64_CODE(LEAF, 0x90000010, 0xf9400211, 0x91000210, 0xd61f0220);
	FDE(OUTER, "\x0e\x10\x9e\x01");
	STORE(SP, 0, RETURN_TO(OUTER) | 0x005a000000000000, 0, 0, 0, RETURN_TO(ROOT));
	synthetic_set_register(process, X29, SP);
	synthetic_set_register(process, LR, BIAS + STUB + 16);
	EXPECT(BIAS + LEAF + 4, SP, STACK_COMPLETE, LEAF + 4, STUB + 15, IN(OUTER), IN(ROOT));
	EXPECT(BIAS + STUB + 16, SP, STACK_COMPLETE, STUB + 16, IN(OUTER), IN(ROOT));
	synthetic_set_register(process, LR, RETURN_TO(OUTER));
	EXPECT(BIAS + STUB + 4, SP + 32, STACK_COMPLETE, STUB + 4, IN(OUTER), IN(ROOT));
	EXPECT(BIAS + STUB + 24, SP + 32, STACK_COMPLETE, STUB + 24, IN(OUTER), IN(ROOT));
}

static void test_signal_frame_keeps_interrupted_leaf(void **state)
{
	PROCESS(UNWIND_ARM64);

	FDE(LEAF, "");
	FDE(INNER, "");
	ARM64_CODE(STUB + 16, 0xd503201f, 0xd2801168, 0xd4000001); /* nop; mov x8, #139; svc #0 */
	synthetic_set_register(process, LR, BIAS + STUB + 20);
	STORE(SP + 312 + LR * 8, RETURN_TO(ROOT), SP + 0x1400, BIAS + INNER + 8);
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, STUB + 20, INNER + 8, IN(ROOT));
}

static void test_fiber_has_root(void **state)
{
	PROCESS(UNWIND_ARM64);

	FDE(LEAF, "");
	FDE(STUB, "");
	ARM64_CODE(STUB, 0xd503245f, 0xaa1303e0); /* bti c; mov x0, x19 */
	synthetic_set_register(process, LR, BIAS + STUB);
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, STUB);
}

static void test_cfi_resumes_after_jit_frames(void **state)
{
	PROCESS(UNWIND_ARM64);

	FDE(OUTER, "\x0e\x20\x9d\x04\x9e\x03");
	synthetic_set_register(process, X29, SP);
	synthetic_set_register(process, LR, JIT + 4);
	STORE(SP, SP + 0x60, RETURN_TO(OUTER)); /* the record is at the bottom of a large frame */
	STORE(SP + 0x60, 0, RETURN_TO(ROOT));
	EXPECT(JIT + 8, SP, STACK_COMPLETE, JIT + 8, IN(OUTER), IN(ROOT));
	synthetic_set_register(process, X29, SP + 0x60);
	synthetic_set_register(process, LR, RETURN_TO(OUTER));
	EXPECT(JIT, SP + 0x60, STACK_COMPLETE, JIT, IN(OUTER), IN(ROOT));
}

static void test_frameless_jit_code_keeps_caller(void **state)
{
	PROCESS(UNWIND_ARM64);
	/* tbz w16, #0, 1f; br x17; 1: stp x29, lr, [sp, #-16]!; mov x29, sp; blr x2;
	 * ldp x29, lr, [sp], #16; add sp, sp, x16, lsl #3; ret */
	const uint32_t code[2 + 8 + LEAF_CODE_SIZE / 4] = {[LEAF_CODE_BEFORE / 4] = 0x36000050,
							   0xd61f0220,
							   0xa9bf7bfd,
							   0x910003fd,
							   0xd63f0040,
							   0xa8c17bfd,
							   0x8b306fff,
							   0xd65f03c0};

	FDE(OUTER, "\x0e\x20\x9d\x04\x9e\x03");
	synthetic_set_register(process, X29, SP + 0x20);
	synthetic_set_register(process, LR, JIT + 0x81);
	STORE(SP + 0x20, SP + 0x60, RETURN_TO(OUTER));
	STORE(SP + 0x60, 0, RETURN_TO(ROOT));
	for (uint64_t i = 0; i < 8; i++) {
		process->input.leaf_code = (const uint8_t *)(code + i);
		if (i == 1)
			continue;
		if (i == 4 || i == 5) {
			EXPECT(JIT + 4 * i, SP, STACK_COMPLETE, JIT + 4 * i, IN(OUTER), IN(ROOT));
		} else {
			EXPECT(JIT + 4 * i, SP, STACK_COMPLETE, JIT + 4 * i, JIT + 0x80, IN(OUTER),
			       IN(ROOT));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_leaves_and_signed_addresses_are_unwound),
		cmocka_unit_test(test_code_without_cfi_is_unwound),
		cmocka_unit_test(test_signal_frame_keeps_interrupted_leaf),
		cmocka_unit_test(test_fiber_has_root),
		cmocka_unit_test(test_cfi_resumes_after_jit_frames),
		cmocka_unit_test(test_frameless_jit_code_keeps_caller),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
