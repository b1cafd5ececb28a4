/*
 * Converts registers and copied stack into frames. The unwinder performs no I/O, never blocks, and
 * accesses the process only through `struct code_source`. Each instance belongs to one thread.
 */
#pragma once

#include "abi/leaf_code.h"
#include "abi/sample_section.h"
#include "profile/event.h"
#include "unwind/cfi/table.h"

enum unwind_arch { UNWIND_X86_64, UNWIND_X86_32, UNWIND_ARM64 };

enum { CACHE_LINE_SIZE = 64, STACK_PAGE_SIZE = 4096, MAX_UNWOUND_FRAMES = 1 << 16 };

/* A range of the thread's memory, copied at the time of the sample. */
struct stack_window {
	uint64_t address;
	uint64_t size;
	const uint8_t *bytes;
	/* nullptr, or a bitmap of the pages that were not read, starting at the page of `address`.
	 */
	const uint64_t *absent;
	bool capped; /* the stack may continue above the window */
};

struct unwind_input {
	enum unwind_arch arch;
	/*
	 * All valid, in DWARF order. x86-64: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15,
	 * rip; a 32-bit task uses the same indices. arm64: x0 to x30, sp, pc.
	 */
	const uint64_t *registers;
	bool in_system_call; /* the pc is just past the instruction that entered the kernel */
	/* The stack pointer at exec, or the one that clone gave this thread. 0 if unknown. */
	uint64_t initial_sp;
	const struct stack_window *windows;
	size_t window_count;
	/* If set, these addresses replace the windows, and only the link register is read. */
	struct section_view call_chain;
	const uint8_t *leaf_code; /* nullptr, or LEAF_CODE_SIZE bytes around the pc */
	struct section_view sections[SECTION_TYPE_COUNT]; /* by type */
	uint64_t time_ns; /* of the sample, for frame unwinders whose code can be replaced */
};

struct frame_unwinder;

/* One executable mapping. */
struct code_region {
	uint64_t start; /* in the process */
	uint64_t end;
	uint64_t bias; /* process address - ELF address; 0 without a file */
	/* nullptr without a file (JIT code), or if the file is `unreadable`. */
	const struct cfi_table *table;
	bool unreadable;
	uint32_t serial; /* the table's id in the rule cache: nonzero, never reused */
	void *owner;	 /* passed on to the frames */
	struct frame_unwinder *unwinder; /* nullptr unless a runtime unwinds this code */
};

enum lookup { LOOKUP_FOUND, LOOKUP_ABSENT, LOOKUP_PENDING };

struct code_source {
	enum lookup (*find_region)(struct code_source *source, uint64_t address,
				   struct code_region *out);
	/*
	 * Reads up to 4 KiB of a file's machine code at ELF `address`; bytes outside the code read
	 * as 0. The first read defers the sample for disk I/O, so this is for code without CFI.
	 * Returns LOOKUP_ABSENT if the file has changed since its table was read.
	 */
	enum lookup (*read_code)(struct code_source *source, const struct code_region *region,
				 uint64_t address, size_t size, uint8_t *out);
};

struct unwound_frame {
	uint64_t address; /* minus the region's bias; in a caller, minus 1 to be in the call */
	void *owner;	  /* nullptr only for a leaf outside all regions */
};

struct unwind_result {
	/* The caller should retry later. The other fields describe a truncated stack. */
	bool pending;
	enum stack_status status;
	const struct unwound_frame *frames; /* leaf first; valid until the next call */
	const uint64_t *stack_pointers;	    /* of each frame */
	const uint64_t *frame_pointers;	    /* likewise; the register may hold other data */
	size_t count;
	/* The address outside all windows that CFI needed for the next frame, or 0. */
	uint64_t missing_address;
	uint32_t read_windows; /* a bit for each window that was read */
};

struct unwinder;

struct unwinder *unwinder_create(void);
void unwinder_destroy(struct unwinder *unwinder);
DEFINE_SCOPED(unwinder)

struct unwind_result unwinder_run(struct unwinder *unwinder, const struct unwind_input *input,
				  struct code_source *source);
