// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Undoes in a sample what anyone's uprobes do to the thread. A uretprobe replaces a return address
 * with that of a trampoline, and the kernel keeps the original in a list, innermost first. A probed
 * instruction is single-stepped in a slot of the trampoline's page.
 */
#pragma once

#include "lib/sample_scratch.h"

enum {
	MAX_URETPROBE_DEPTH = 64,
	MAX_INSTRUCTION_SIZE = 16,
	MAX_RESTORE_STEPS = MAX_URETPROBE_DEPTH * (RETURN_SLOT_SEARCH_SIZE / 8 + 2),
};

/* The copy of a stack window inside a reserved record. */
struct window_copy {
	struct bpf_dynptr *record;
	struct sample_scratch *scratch;
};

static __always_inline bool has_hit_uprobe(const struct task_struct *task)
{
	return bpf_core_field_exists(task->utask) && task->utask;
}

/* Moves a pc in a single-step slot or behind a breakpoint back to the probed instruction. */
static __always_inline void restore_probed_pc(struct sample_record *record,
					      const struct uprobe_task *state,
					      struct task_struct *remote)
{
	__u64 *pc = &record->registers[PC_REGISTER];
	__u64 slot = BPF_CORE_READ(state, xol_vaddr);

	if (slot && *pc - slot < MAX_INSTRUCTION_SIZE)
		*pc += BPF_CORE_READ(state, vaddr) - slot;
	else if ((record->head.flags & (SAMPLE_IN_KERNEL | SAMPLE_IN_SYSTEM_CALL)) ==
		 SAMPLE_IN_KERNEL)
		*pc = arch_rewind_breakpoint(remote, *pc);
}

/* Call once for each sample, before its windows are copied. */
static __always_inline void prepare_uprobe_repair(struct sample_scratch *scratch,
						  struct task_struct *remote)
{
	struct task_struct *task = remote ?: bpf_get_current_task_btf();

	scratch->uprobes.first_instance = scratch->uprobes.trampoline = 0;
	if (!has_hit_uprobe(task) || !scratch->record.window_count)
		return;

	const struct uprobe_task *state = BPF_CORE_READ(task, utask);

	scratch->uprobes.trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	scratch->uprobes.first_instance = (__u64)BPF_CORE_READ(state, return_instances);
	restore_probed_pc(&scratch->record, state, remote);
}

/* Repairs the registers for the next instance, and selects the stack words that it may own. */
static __always_inline void begin_instance(struct sample_scratch *scratch)
{
	struct uprobe_repair *repair = &scratch->uprobes;
	const struct return_instance *instance = (const void *)repair->next_instance;
	__u64 entry_sp = BPF_CORE_READ(instance, stack);

	repair->return_address = BPF_CORE_READ(instance, orig_ret_vaddr);
	repair->next_instance = (__u64)BPF_CORE_READ(instance, next);
	arch_restore_return_registers(&scratch->record, repair->trampoline, entry_sp,
				      repair->return_address);
	repair->end = MIN(entry_sp + RETURN_SLOT_END, scratch->copy.end);
	repair->address =
		MAX(entry_sp + RETURN_SLOT_END - RETURN_SLOT_SEARCH_SIZE, repair->window_start);
}

/*
 * Each step examines one instance or one stack word. Only a word that holds the trampoline's
 * address is replaced, because longjmp leaves instances whose slots have been reused.
 */
static long restore_next_return_address(__u32 step, struct window_copy *copy)
{
	struct sample_scratch *scratch = copy->scratch;
	struct uprobe_repair *repair = &scratch->uprobes;

	if (repair->address >= repair->end) {
		if (!repair->next_instance)
			return LOOP_BREAK;
		begin_instance(scratch);
		return LOOP_CONTINUE;
	}

	__u32 offset = scratch->copy.offset - (scratch->copy.end - repair->address);
	__u64 size = clamp_to_limit(scratch->record.head.flags & SAMPLE_32_BIT ? 4 : 8, 8);

	repair->address += 8;
	repair->word = 0;
	if (!bpf_dynptr_read(&repair->word, size, copy->record, offset, 0) &&
	    !((repair->word ^ repair->trampoline) & RETURN_ADDRESS_MASK))
		bpf_dynptr_write(copy->record, offset, &repair->return_address, size, 0);
	return LOOP_CONTINUE;
}

/* Call right after the window that starts at `window_start` has been copied into `record`. */
static __always_inline void restore_return_addresses(struct bpf_dynptr *record,
						     struct sample_scratch *scratch,
						     __u64 window_start)
{
	struct window_copy copy = {.record = record, .scratch = scratch};
	struct uprobe_repair *repair = &scratch->uprobes;

	if (!repair->first_instance)
		return;
	repair->next_instance = repair->first_instance;
	repair->window_start = window_start;
	repair->address = repair->end = 0;
	bpf_loop(MAX_RESTORE_STEPS, restore_next_return_address, &copy, 0);
}

/* Call once for each sample, after its windows are copied. */
static __always_inline void finish_uprobe_repair(struct sample_scratch *scratch,
						 struct task_struct *remote)
{
	if (scratch->uprobes.trampoline)
		arch_finish_trampoline(&scratch->record, scratch->uprobes.trampoline, remote);
}
