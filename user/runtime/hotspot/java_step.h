/* One step of the unwinder through a JVM's code cache. For the drain thread. */
#pragma once

#include "runtime/hotspot/code_cache.h"
#include "runtime/hotspot/leaf_simulation.h"
#include "unwind/frame_unwinder.h"

constexpr uint64_t JAVA_WORD_SIZE = 8;

constexpr unsigned RECENT_SITE_BITS = 10;

/* What the steps of one process share. */
struct java_unwinder {
	const struct hotspot_vm *vm;
	struct hotspot_cache *cache;
	struct remote_memory *memory;
	struct code_owner *unknown_code; /* names the frames that cannot be identified */
	size_t capture_cursor;		 /* of the previous step's struct java_sample */
	const struct code_owner
		*last_java_owner; /* of the previous step, if it was a Java method's */
	/* What decoding showed about code that is not at a position, by a hash of its address. */
	struct recent_site {
		uint64_t blob_serial;
		uint32_t offset;
		uint32_t scope : 31;
		uint32_t is_outside_epilogue : 1;
	} recent_sites[1 << RECENT_SITE_BITS];
};

struct java_step {
	struct java_unwinder *unwinder;
	struct frame_step *step;
	struct unwound_frame *frame;
	struct java_sample sample;
	uint64_t pc, sp, fp;
	bool is_interrupted; /* the pc is not a return address */
	bool has_java_callee;
	bool is_pending; /* a lookup that the result depends on has been requested */
	struct java_caller caller;
};

/* The pc of `step` must be in the code cache. Sets the frame's owner and address. */
enum step_result java_unwinder_step(struct java_unwinder *unwinder, struct frame_step *step);

/* Returns 0 for a word that was not copied. */
uint64_t java_step_read_stack(const struct java_step *step, uint64_t address);
/* Returns 0 for a register that is not known. */
uint64_t java_step_get_register(const struct java_step *step, unsigned number);
/* Returns nullptr if there is none, or it is pending. */
struct code_blob *java_step_find_blob(struct java_step *step, uint64_t address);
/* Whether a Java method can return to `address`. */
bool java_step_is_return_address(struct java_step *step, uint64_t address);
/* Sets step->caller if `caller` is a plausible Java frame, and its own caller is too. */
bool java_step_try_caller(struct java_step *step, struct java_caller caller);
/* Returns the caller in the frame record (saved fp, return address) that ends at `end`. */
struct java_caller java_step_read_frame_record(const struct java_step *step, uint64_t end);
/* Whether step->fp seems to point to an interpreted frame. */
bool java_step_has_interpreter_fp(const struct java_step *step);

/* These set step->caller and the frame, or return false. */
bool java_step_unwind_interpreter(struct java_step *step);
/* For code that has no frame, and is about to enter a method. */
bool java_step_unwind_adapter(struct java_step *step);
