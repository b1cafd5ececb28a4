/*
 * A language runtime: what it takes to put its frames in a stack. Each registers itself with
 * REGISTER(runtime, name), and may leave any callback nullptr. docs/runtimes.md has an overview.
 */
#pragma once

#include "abi/control.h"
#include "base/registry.h"
#include "process/code_owner.h"
#include "process/process_table.h"
#include "process/remote_memory.h"
#include "runtime/stack_expansion.h"

constexpr size_t MAX_RUNTIMES = 8;

/* The services that the pipeline provides to runtimes. */
struct runtime_host {
	struct io_worker_pool *io_worker_pool; /* for everything that can block */
	uint64_t start_ns;		       /* of the recording */
	/* The owner of frames in code without a file. Their addresses are the process's. */
	struct code_owner *anonymous_code;
	/* Has the output thread destroy `owner`, after the samples so far. */
	void (*retire)(struct runtime_host *host, struct code_owner *owner);
	/* Adds a copy of `line` to the summary, once. */
	void (*add_diagnostic)(struct runtime_host *host, const char *line);
	const struct process_access *process_access;
};

/* One runtime's part in one process. A forked child starts afresh, with its parent's settings. */
struct runtime_process {
	struct runtime_host *host;
	struct live_process *process;
	/* Both are shared by all runtimes. Changed settings reach BPF after the sample. */
	struct process_settings *settings;
	struct remote_memory *memory;
	void *state; /* the runtime's own; initially nullptr */
};

struct binary_info {
	const struct elf_file *elf;
	const char *path;
};

struct runtime_sample {
	const struct sample_header *head;
	struct section_view section; /* of the runtime's section_type */
	const struct unwind_input *input;
	struct code_source *code; /* finding a region loads its file, and attaches runtimes */
	bool must_finish;	  /* it cannot be deferred any longer */
};

struct suspended_task {
	size_t frame_count;
	uint64_t weight; /* in nanoseconds */
};

/* The coroutines that a sampled thread schedules, and that were waiting during the sample. */
struct suspended_tasks {
	VECTOR(struct suspended_task) tasks;
	unwound_frames frames; /* of each task in turn, leaf first */
};

enum expand_result : uint8_t {
	EXPAND_DONE,
	EXPAND_PENDING, /* the sample is unwound and expanded again after some I/O job completes */
};

struct runtime {
	const char *name;
	enum section_type section_type;
	bool replaces_debug_frame; /* its unwinder covers what .debug_frame does in its binaries */

	/*
	 * On an I/O worker, when a stack first passes through a file. Returns nullptr, or data that
	 * all processes share, and that the other callbacks receive as `binary`.
	 */
	void *(*detect_binary)(const struct binary_info *info);
	void (*destroy_binary)(void *binary); /* on an I/O worker */
	/* On the output thread. `frame` already has the name of its ELF symbol, if there is one. */
	void (*describe_frame)(void *binary, struct frame *frame, struct naming *naming);

	/* The rest run on the drain thread, and must not block. */

	/* For each sample whose stack passes through `region`, which maps a detected binary. */
	void (*attach_process)(struct runtime_process *process, void *binary,
			       const struct code_region *region);
	/* For each sample whose stack passes through code without a file. */
	void (*on_anonymous_code)(struct runtime_process *process);
	/*
	 * After either of those; for code without a file, `binary` is nullptr, and it is called
	 * only if the process has a state. Returns nullptr, or an unwinder that outlasts the
	 * sample. One that has find_rule() must be returned for every process that maps the binary.
	 */
	struct frame_unwinder *(*find_unwinder)(struct runtime_process *process, void *binary,
						const struct code_region *region);
	/* For each sample of a process with a state. Must finish if sample->must_finish is set. */
	enum expand_result (*expand_stack)(struct runtime_process *process,
					   const struct runtime_sample *sample,
					   struct stack_expansion *expansion);
	/* After each sample of a process with a state, even one without a stack. Appends to `out`.
	 */
	void (*list_suspended_tasks)(struct runtime_process *process,
				     const struct sample_header *head, struct section_view section,
				     struct suspended_tasks *out);
	/*
	 * For each sample of a process with a state.
	 * Returns nullptr, or a name that stays valid until an owner is retired after the sample.
	 */
	const char *(*find_thread_name)(struct runtime_process *process,
					const struct sample_header *head);
	/* For a process with a state, when it has exited or the recording has ended. */
	void (*detach_process)(struct runtime_process *process);
};

DECLARE_REGISTRY(runtime);

/* Whether the thread's name has the greatest length that the kernel stores. */
static inline bool sample_may_have_longer_name(const struct sample_header *head)
{
	return strnlen(head->comm, COMM_SIZE) >= COMM_SIZE - 1;
}
