/* Synthetic stacks on x86. */
#include "synthetic_stacks.h"

enum { RBX = 3, RBP = 6, R11 = 11 };

static void test_cfi_frames_do_not_read_code(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "");
	FDE(INNER, "\x0e\x18\x86\x02");	    /* CFA = rsp + 24; rbp at CFA - 16 */
	FDE(OUTER, "\x0c\x06\x10\x86\x02"); /* CFA = rbp + 16 */
	STORE(SP, RETURN_TO(INNER), 0, SP + 0x80, RETURN_TO(OUTER));
	STORE(SP + 0x80, 0, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(INNER), IN(OUTER), IN(ROOT));
	assert_int_equal(process->code_reads, 0);
	assert_int_equal(synthetic_unwind_stack(process, BIAS + LEAF, SP).stack_pointers[3],
			 SP + 0x90);
}

static void test_call_target_refutes_stale_return_address(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(INNER, "\x0e\x10");
	/* jmp *%rax: a tail call, or a computed goto in a function with a frame. */
	CODE(LEAF, "\xff\xe0");
	CODE(STUB, "\xc3");
	CODE(INNER + 0x40 - 5, "\xe8\xc0\0\0\0");   /* call LEAF */
	CODE(INNER + 0x60 - 5, "\xe8\xa0\x01\0\0"); /* call STUB */
	STORE(SP, BIAS + INNER + 0x40, 0, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, INNER + 0x3f, IN(ROOT));
	STORE(SP, BIAS + INNER + 0x60);
	EXPECT(BIAS + LEAF, SP, STACK_NO_UNWIND_INFO, LEAF);
}

static void test_exception_return_uses_handler_stack_pointer(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "\x0e\x20\x80\x02\x81\x03"); /* CFA = rsp + 32; rax and rdx are saved */
	FDE(INNER, "\x0e\x10");
	FDE(OUTER, "\x0e\x10");
	STORE(SP, SP + 40, 0, 0, RETURN_TO(INNER), 0, RETURN_TO(OUTER), 0, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(INNER), IN(OUTER), IN(ROOT));
	STORE(SP + 24, RETURN_TO(OUTER));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(OUTER), IN(ROOT));
}

static void test_remembered_state_is_restored(void **state)
{
	PROCESS(UNWIND_X86_64);

	/* CFA = rsp + 16, but rsp + 8 at byte 4 */
	FDE(LEAF, "\x0e\x10\x44\x0a\x0e\x08\x41\x0b");
	STORE(SP, 0, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF + 3, SP, STACK_COMPLETE, LEAF + 3, IN(ROOT));
	EXPECT(BIAS + LEAF + 4, SP + 8, STACK_COMPLETE, LEAF + 4, IN(ROOT));
	EXPECT(BIAS + LEAF + 5, SP, STACK_COMPLETE, LEAF + 5, IN(ROOT));
}

static void test_register_is_restored_from_last_save(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "\x0e\x10\x83\x02"); /* rbx at CFA - 16 */
	FDE(INNER, "\x0e\x10\x83\x02");
	FDE(OUTER, "\x0c\x03\x08"); /* CFA = rbx + 8 */
	STORE(SP, 1, RETURN_TO(INNER), SP + 0x200, RETURN_TO(OUTER));
	STORE(SP + 0x200, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(INNER), IN(OUTER), IN(ROOT));
}

static void test_all_register_rule_kinds_are_applied(void **state)
{
	PROCESS(UNWIND_X86_64);

	/* CFA = [r11 + 8]; the return address is in rbx; r12 = CFA + 16; r13 = the value 8 */
	FDE(LEAF, "\x0f\x03\x7b\x08\x06\x09\x10\x03\x15\x0c\x7e\x16\x0d\x01\x38");
	/* CFA = r12 + r13; the return address is at [CFA - 8], by an expression */
	FDE(INNER, "\x0f\x05\x7c\x00\x7d\x00\x22\x10\x10\x02\x38\x1c");
	synthetic_set_register(process, R11, SP);
	synthetic_set_register(process, RBX, RETURN_TO(INNER));
	STORE(SP + 8, SP + 0x40);
	STORE(SP + 0x50, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(INNER), IN(ROOT));
}

static void test_call_may_be_last_instruction(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "");
	FDE(INNER, "\x0e\x10");
	CODE(LEAF - 5, "\xe8\0\0\0\0");
	STORE(SP, BIAS + LEAF, 0, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, LEAF - 1, IN(ROOT));
}

static void test_system_call_may_be_last_instruction(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(INNER, "\x0e\x10");
	FDE(LEAF, "");
	STORE(SP, RETURN_TO(OUTER), RETURN_TO(ROOT));
	process->input.in_system_call = true;
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF - 1, IN(ROOT));
}

static void test_each_truncation_cause_has_status(void **state)
{
	PROCESS(UNWIND_X86_64);
	uint64_t absent = 1 << 1;

	FDE(LEAF, "");
	FDE(INNER, "\x0e\x80\x20"); /* CFA = rsp + 4096 */
	FDE(OUTER, "\x3f");	    /* no such instruction */
	EXPECT(0x1234, SP, STACK_NO_MAPPING, 0x1234);
	STORE(SP, 0xaaaaaaaaaaaaaaaa);
	EXPECT(BIAS + LEAF, SP, STACK_NO_MAPPING, LEAF);
	STORE(SP, UNREADABLE + 9);
	EXPECT(BIAS + LEAF, SP, STACK_NO_FILE, LEAF, UNREADABLE + 8);
	STORE(SP, RETURN_TO(OUTER));
	EXPECT(BIAS + LEAF, SP, STACK_BAD_UNWIND_INFO, LEAF, IN(OUTER));
	STORE(SP, RETURN_TO(INNER));
	STORE(SP + 4096, RETURN_TO(ROOT));
	process->windows[0].absent = &absent;
	EXPECT(BIAS + LEAF, SP, STACK_ABSENT_PAGE, LEAF, IN(INNER));
	absent = 1 << 2;
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(INNER), IN(ROOT));
	process->windows[0].size = 4096;
	process->windows[0].capped = true;
	EXPECT(BIAS + LEAF, SP, STACK_TOO_DEEP, LEAF, IN(INNER));
}

static void test_cyclic_stack_terminates(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(INNER, "\x0c\x06\x10\x86\x02"); /* a frame pointer that points at itself */
	synthetic_add_fde(process, OUTER, SIZE, BYTES("\x0e\x00\x90\x00"),
			  true); /* a cyclic signal frame */
	synthetic_set_register(process, RBP, SP);
	STORE(SP, SP, RETURN_TO(INNER));
	EXPECT(BIAS + INNER, SP, STACK_BAD_UNWIND_INFO, INNER, IN(INNER));
	STORE(SP, BIAS + OUTER);

	struct unwind_result result = synthetic_unwind_stack(process, BIAS + OUTER, SP);

	assert_int_equal(result.status, STACK_BAD_UNWIND_INFO);
	assert_in_range(result.count, 1, 16);
}

static void test_depth_is_bounded(void **state)
{
	PROCESS(UNWIND_X86_64);
	size_t count = MAX_UNWOUND_FRAMES + 10;
	scoped(memory) uint64_t *stack = alloc_zeroed(count, sizeof(*stack));

	FDE(INNER, "");
	for (size_t i = 0; i < count; i++)
		stack[i] = RETURN_TO(INNER);
	process->windows[0] =
		(struct stack_window){STACK, count * sizeof(*stack), (uint8_t *)stack};

	struct unwind_result result = synthetic_unwind_stack(process, BIAS + INNER, STACK);

	assert_int_equal(result.status, STACK_TOO_DEEP);
	assert_int_equal(result.count, MAX_UNWOUND_FRAMES);
}

static void test_cache_growth_preserves_rules(void **state)
{
	PROCESS(UNWIND_X86_64);

	for (uint32_t address = OUTER; address < TEXT + TEXT_SIZE; address++)
		synthetic_add_fde(process, address, 1,
				  (uint8_t[]){DW_CFA_def_cfa_offset, 8 + address % 13 * 8}, 2,
				  false);
	for (uint32_t address = OUTER; address < TEXT + TEXT_SIZE; address++) {
		STORE(SP + address % 13 * 8, RETURN_TO(ROOT));
		EXPECT(BIAS + address, SP, STACK_COMPLETE, address, IN(ROOT));
		STORE(SP + address % 13 * 8, 0);
	}
}

static void test_signal_frame_switches_to_lower_stack(void **state)
{
	enum { HANDLER_SP = STACK + 0x2000, CONTEXT = HANDLER_SP + 8 + 40 };
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "");
	FDE(INNER, "");
	CODE(STUB + 16, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05");
	STORE(HANDLER_SP, BIAS + STUB + 16);
	STORE(CONTEXT + 15 * 8, SP, BIAS + INNER);
	STORE(SP, RETURN_TO(ROOT));
	process->windows[1] = (struct stack_window){STACK, 0x1000, process->stack};
	process->windows[0] = (struct stack_window){HANDLER_SP, 0x1000, process->stack + 0x2000};
	EXPECT(BIAS + LEAF, HANDLER_SP, STACK_TOO_DEEP, LEAF, STUB + 16, INNER);
	process->input.window_count = 2;
	EXPECT(BIAS + LEAF, HANDLER_SP, STACK_COMPLETE, LEAF, STUB + 16, INNER, IN(ROOT));
}

static void test_stale_return_addresses_are_skipped(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(OUTER, "\x0c\x06\x10"); /* CFA = rbp + 16 */
	/* loop; add $16, %rsp; pop %rbp; ret */
	CODE(LEAF, "\x48\xff\xcf\x75\xfb\x48\x83\xc4\x10\x5d\xc3");
	STORE(SP, RETURN_TO(INNER), RETURN_TO(ROOT), SP + 0x40, RETURN_TO(OUTER));
	STORE(SP + 0x48, RETURN_TO(ROOT));
	process->code_lookup = LOOKUP_PENDING;

	struct unwind_result result = synthetic_unwind_stack(process, BIAS + LEAF, SP);

	assert_true(result.pending);
	assert_int_equal(result.count, 1);
	process->code_lookup = LOOKUP_FOUND;
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(OUTER), IN(ROOT));
}

static void test_inferred_return_address_must_follow_call(void **state)
{
	PROCESS(UNWIND_X86_64);

	CODE(LEAF, "\xc3");
	STORE(SP, RETURN_TO(ROOT) + 8);
	EXPECT(BIAS + LEAF, SP, STACK_NO_UNWIND_INFO, LEAF);
}

static void test_noreturn_function_is_inferred_from_start(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "");
	/* ret; then push %rbx; sub $16, %rsp; call *%rax; and the next function, which returns */
	CODE(STUB + 15, "\xc3\x53\x48\x83\xec\x10\xff\xd0\x31\xc0\xc3");
	STORE(SP, BIAS + STUB + 23, RETURN_TO(OUTER), 0, 0, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, STUB + 22, IN(ROOT));
}

static void test_inference_stops_at_next_cold_part(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "");
	/* A noreturn call *%rax; then another cold part: call *%rax; jmp STUB + 0x4a */
	CODE(STUB, "\xff\xd0\xff\xd0\xeb\x44");
	/* ret; then sub $24, %rsp; call *%rax; xor %eax, %eax; jg STUB + 2; add $24, %rsp; ret */
	CODE(STUB + 0x3f, "\xc3\x48\x83\xec\x18\xff\xd0\x31\xc0\x7f\xb8\x48\x83\xc4\x18\xc3");
	STORE(SP, BIAS + STUB + 4, 0, RETURN_TO(OUTER), 0, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, STUB + 3, IN(ROOT));
	STORE(SP, BIAS + STUB + 2);
	EXPECT(BIAS + LEAF, SP, STACK_NO_UNWIND_INFO, LEAF, STUB + 1);
}

static void test_jump_table_is_not_tail_call(void **state)
{
	PROCESS(UNWIND_X86_64);

	/* ret; then push %rbx; jmp *%rax */
	CODE(LEAF - 1, "\xc3\x53\xff\xe0");
	STORE(SP, RETURN_TO(OUTER), RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP + 8, STACK_COMPLETE, LEAF, IN(ROOT));
	EXPECT(BIAS + LEAF + 1, SP, STACK_COMPLETE, LEAF + 1, IN(ROOT));
}

static void test_custom_calling_conventions_are_unwound(void **state)
{
	PROCESS(UNWIND_X86_64);

	/* A callee pops its argument: call *%rax; mov (%rbp), %rbp; add $16, %rsp; jmp *%rcx */
	CODE(STUB, "\xff\xd0\x48\x8b\x6d\x00\x48\x83\xc4\x10\xff\xe1");
	/*
	 * Adds an argument and clobbers rbx: push (%rsp); mov %rax, 8(%rsp); xor %ebx, %ebx; jmp
	 * *%rcx
	 */
	CODE(LEAF, "\xff\x34\x24\x48\x89\x44\x24\x08\x31\xdb\xff\xe1");
	synthetic_set_register(process, RBP, SP + 24);
	STORE(SP, BIAS + STUB + 2, 0, 0, 0, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, STUB + 1, IN(ROOT));
}

static void test_realigned_frame_uses_saved_stack_pointer(void **state)
{
	PROCESS(UNWIND_X86_64);

	CODE(LEAF, "\x48\x8b\x64\x24\x20\x5b\xc3"); /* mov 32(%rsp), %rsp; pop %rbx; ret */
	STORE(SP + 32, SP + 0x78);
	STORE(SP + 0x80, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(ROOT));
}

static void test_leaf_with_incomplete_cfi_is_unwound(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "");
	CODE(LEAF, "\x58\xc3"); /* pop %rax; ret */
	STORE(SP, 7, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(ROOT));
}

static void test_frame_pointer_never_skips_caller(void **state)
{
	PROCESS(UNWIND_X86_64);

	/* Inference fails on the leaf's code. */
	synthetic_set_register(process, RBP, SP + 0x20);
	STORE(SP + 0x28, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(ROOT));
	STORE(SP + 8, RETURN_TO(OUTER));
	EXPECT(BIAS + LEAF, SP, STACK_NO_UNWIND_INFO, LEAF);
}

static void test_unreadable_code_truncates_stack(void **state)
{
	PROCESS(UNWIND_X86_64);

	synthetic_set_register(process, RBP, SP + 0x20);
	STORE(SP + 0x28, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(ROOT));
	/* The call in ROOT is cached, and the call in OUTER is not. */
	process->code_lookup = LOOKUP_ABSENT;
	STORE(SP + 8, RETURN_TO(OUTER));
	EXPECT(BIAS + LEAF, SP, STACK_NO_FILE, LEAF);
	assert_false(synthetic_unwind_stack(process, BIAS + LEAF, SP).pending);
}

static void test_jit_code_is_unwound_by_frame_pointer(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(OUTER, "\x0e\x10");
	synthetic_set_register(process, RBP, SP + 0x20);
	STORE(SP + 0x20, SP + 0x40, JIT + 0x81);
	STORE(SP + 0x40, 0, RETURN_TO(OUTER), 0, RETURN_TO(ROOT));
	EXPECT(JIT + 5, SP, STACK_COMPLETE, JIT + 5, JIT + 0x80, IN(OUTER), IN(ROOT));
	/* Before and after its `push %rbp`. */
	synthetic_set_register(process, RBP, SP + 0x40);
	EXPECT(JIT, SP + 0x28, STACK_COMPLETE, JIT, JIT + 0x80, IN(OUTER), IN(ROOT));
	EXPECT(JIT + 1, SP + 0x20, STACK_COMPLETE, JIT + 1, JIT + 0x80, IN(OUTER), IN(ROOT));
	synthetic_set_register(process, RBP, 1);
	EXPECT(JIT, SP + 0x48, STACK_COMPLETE, JIT, IN(OUTER), IN(ROOT));
	EXPECT(JIT, SP, STACK_NO_UNWIND_INFO, JIT);
}

static void test_only_known_trampolines_are_roots(void **state)
{
	PROCESS(UNWIND_X86_64);

	FDE(LEAF, "");
	CODE(STUB + 16, "\x48\x89\xdc"); /* mov %rbx, %rsp */
	CODE(STUB + 48, "\x31\xc0\xc3"); /* any other function */
	STORE(SP, BIAS + STUB + 16);
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, STUB + 16);
	STORE(SP, BIAS + STUB + 48, RETURN_TO(ROOT));
	EXPECT(BIAS + LEAF, SP, STACK_NO_UNWIND_INFO, LEAF);
}

static void test_entry_code_is_root(void **state)
{
	PROCESS(UNWIND_X86_64);

	/* xor %ebp, %ebp; call the next function; which pushes, and spins */
	CODE(STUB, "\x31\xed\xe8\0\0\0\0\x53\xeb\xfe");
	process->elf.entry = STUB;
	STORE(SP, 0, BIAS + STUB + 7);
	EXPECT(BIAS + STUB + 8, SP, STACK_COMPLETE, STUB + 8, STUB + 6);
}

static void test_x86_32_uses_own_register_numbers_and_word_size(void **state)
{
	enum { EBP = 5, ESI = 6 };
	PROCESS(UNWIND_X86_32);

	FDE(LEAF, "\x0e\x08");
	FDE(INNER, "\x0c\x05\x08\x85\x02"); /* CFA = ebp + 8 */
	FDE(OUTER, "\x0c\x06\x04");	    /* CFA = esi + 4 */
	synthetic_set_register(process, EBP, 0xdead00000000 + SP + 0x10);
	synthetic_set_register(process, ESI, SP + 0x30);
	STORE(SP, 1, RETURN_TO(INNER), 2, 3, 4, RETURN_TO(OUTER), 5);
	STORE(SP + 0x30, RETURN_TO(ROOT), 6);
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, IN(INNER), IN(OUTER), IN(ROOT));
}

static void test_x86_32_signal_frames_without_cfi_are_unwound(void **state)
{
	PROCESS(UNWIND_X86_32);

	FDE(LEAF, "");
	CODE(STUB + 16, "\x58\xb8\x77\0\0\0\xcd\x80");
	CODE(STUB + 32, "\xb8\xad\0\0\0\xcd\x80");
	STORE(SP, BIAS + STUB + 16, 0, 0, 0, 0, 0, 0, 0, 0, SP + 0x400, 0, 0, 0, 0, 0, 0,
	      BIAS + ROOT);
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, STUB + 16, ROOT);
	EXPECT(BIAS + STUB + 17, SP + 8, STACK_COMPLETE, STUB + 17, ROOT);
	STORE(SP, BIAS + STUB + 32);
	STORE(SP + 4 + 160 + 7 * 4, SP + 0x400, 0, 0, 0, 0, 0, 0, BIAS + ROOT + 1);
	EXPECT(BIAS + LEAF, SP, STACK_COMPLETE, LEAF, STUB + 32, ROOT + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_cfi_frames_do_not_read_code),
		cmocka_unit_test(test_call_target_refutes_stale_return_address),
		cmocka_unit_test(test_exception_return_uses_handler_stack_pointer),
		cmocka_unit_test(test_remembered_state_is_restored),
		cmocka_unit_test(test_register_is_restored_from_last_save),
		cmocka_unit_test(test_all_register_rule_kinds_are_applied),
		cmocka_unit_test(test_call_may_be_last_instruction),
		cmocka_unit_test(test_system_call_may_be_last_instruction),
		cmocka_unit_test(test_each_truncation_cause_has_status),
		cmocka_unit_test(test_cyclic_stack_terminates),
		cmocka_unit_test(test_depth_is_bounded),
		cmocka_unit_test(test_cache_growth_preserves_rules),
		cmocka_unit_test(test_signal_frame_switches_to_lower_stack),
		cmocka_unit_test(test_stale_return_addresses_are_skipped),
		cmocka_unit_test(test_inferred_return_address_must_follow_call),
		cmocka_unit_test(test_noreturn_function_is_inferred_from_start),
		cmocka_unit_test(test_inference_stops_at_next_cold_part),
		cmocka_unit_test(test_jump_table_is_not_tail_call),
		cmocka_unit_test(test_custom_calling_conventions_are_unwound),
		cmocka_unit_test(test_realigned_frame_uses_saved_stack_pointer),
		cmocka_unit_test(test_leaf_with_incomplete_cfi_is_unwound),
		cmocka_unit_test(test_frame_pointer_never_skips_caller),
		cmocka_unit_test(test_unreadable_code_truncates_stack),
		cmocka_unit_test(test_jit_code_is_unwound_by_frame_pointer),
		cmocka_unit_test(test_only_known_trampolines_are_roots),
		cmocka_unit_test(test_entry_code_is_root),
		cmocka_unit_test(test_x86_32_uses_own_register_numbers_and_word_size),
		cmocka_unit_test(test_x86_32_signal_frames_without_cfi_are_unwound),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
