/*
 * The pipeline's input: raw records (abi/record.h) in time order. Records come in batches: the
 * dispatcher calls begin_batch(), then next_record() until it returns nullptr. Embed the struct,
 * and use container_of. All callbacks run on the drain thread.
 */
#pragma once

#include "abi/control.h"
#include "process/process_access.h"
#include "symbol/kernel_names.h"
#include "unwind/unwinder.h"

#ifdef __aarch64__
constexpr enum unwind_arch HOST_UNWIND_ARCH = UNWIND_ARM64;
#else
constexpr enum unwind_arch HOST_UNWIND_ARCH = UNWIND_X86_64;
#endif

struct record_source {
	struct error *(*begin_batch)(struct record_source *source);
	/*
	 * Returns a record that is valid until the next call. For a sample it sets `sample_size`,
	 * which is sizeof(struct sample_header) if the sample has no stack.
	 */
	const struct record_header *(*next_record)(struct record_source *source,
						   size_t *sample_size);
	/* At the end of a batch, every record up to this time has been returned. */
	uint64_t watermark_ns;
	/*
	 * Set for stored records. The pipeline then waits for I/O after each batch, and for a slow
	 * sink, so that the result does not depend on timing.
	 */
	bool can_block;

	enum unwind_arch arch;	 /* of 64-bit processes */
	uint32_t max_stack_size; /* the limit on each stack window; 0 if unknown */
	const struct process_access *process_access;
	const struct kernel_namer *kernel_namer;
	const char *const *timed_function_names; /* by the function index of a RECORD_CALL */

	/* Returns the running total of samples, or of waits, that `cpu` dropped without a record.
	 */
	struct loss_count (*get_loss_total)(struct record_source *source, uint32_t cpu,
					    bool is_wait);
	uint32_t cpu_count; /* the bound on `cpu`; 0 if there is no get_loss_total() */

	/*
	 * Feedback on what to copy with later samples. Both are nullptr in a source of stored
	 * records. The first returns the time from which samples are taken with `settings`.
	 */
	uint64_t (*store_process_settings)(struct record_source *source, uint32_t pid,
					   const struct process_settings *settings);
	void (*store_linked_stacks)(struct record_source *source, uint32_t tid,
				    const struct linked_stacks *stacks);
};
