/* Converts the user-space part of a raw sample to frames. For the drain thread. */
#pragma once

#include "pipeline/linked_stacks.h"
#include "pipeline/process_state.h"

struct stack_builder {
	struct native_context *natives;
	struct code_owner *anonymous_code;
	enum unwind_arch arch; /* of 64-bit processes */
	uint32_t max_stack_size;
	struct unwinder *unwinder;
	unwound_frames frames; /* the result, leaf first */
	/* Unless nullptr, the last run changed these for its thread, and BPF must receive them. */
	const struct linked_stacks *changed_links;

	struct linked_stack_table linked_stacks;
	struct stack_expansion expansion;
	struct code_source source;
	struct process_state *process;
	const struct address_space *space;
	uint64_t time_ns;
};

void stack_builder_init(struct stack_builder *builder, struct native_context *natives,
			struct code_owner *anonymous_code, enum unwind_arch arch,
			uint32_t max_stack_size);
void stack_builder_deinit(struct stack_builder *builder);

struct stack_request {
	const struct sample_record *record;
	struct process_state *process; /* its settings may be changed */
	const struct address_space *space;
	bool must_finish;
};

/* Without `must_finish`, unwinding and runtime expansion can each defer a sample for I/O. */
enum progress { AWAITS_UNWINDING, AWAITS_RUNTIME, COMPLETED };

enum progress stack_builder_run(struct stack_builder *builder, const struct stack_request *request,
				enum stack_status *status);
