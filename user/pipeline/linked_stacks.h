/*
 * CFI may lead from the sampled stack to another: OCaml 5 runs on heap stacks and calls C on the
 * system stack, and stack-growth libraries continue on a new allocation. BPF cannot evaluate CFI,
 * so the unwinder reports the address that it could not read, and BPF copies a range around it with
 * the thread's later samples. The bytes are always those at the sample's time, so an outdated range
 * can truncate a stack but never falsify it.
 */
#pragma once

#include "abi/control.h"
#include "abi/record.h"
#include "unwind/unwinder.h"

struct linked_thread;

/* Zero-initialized. Allocates nothing until a thread needs a second stack. */
struct linked_stack_table {
	struct linked_thread *threads; /* MAX_LINKED_THREADS, indexed by tid */
};

void linked_stack_table_deinit(struct linked_stack_table *table);

/* Whether `result` is truncated because CFI led to a stack that `record` does not include. */
bool linked_stack_is_missing(const struct sample_record *record,
			     const struct unwind_result *result);

/*
 * Adjusts the ranges of the thread of `record` after it was unwound to `result`. Returns them if
 * they changed and must be stored for BPF, or else nullptr.
 */
const struct linked_stacks *linked_stack_table_update(struct linked_stack_table *table,
						      const struct sample_record *record,
						      const struct unwind_result *result);
