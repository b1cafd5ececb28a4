/* Unwind rules for Go code, from its frame size table and the known behaviour of its runtime. */
#pragma once

#include "runtime/go/table.h"
#include "unwind/frame_unwinder.h"

/* How a function is unwound. A RULE_CUSTOM rule has one of the first six values. */
enum go_role {
	GO_TO_SYSTEM_STACK,
	GO_TO_GROW_STACK,
	GO_TO_SCHEDULER,
	GO_TO_CALLBACK,
	GO_TO_GOROUTINE,
	GO_CALLED_MORESTACK, /* arm64: has called morestack before saving its return address */
	GO_ORDINARY,
	GO_ROOT,
	GO_INJECTED, /* by a signal handler, as if the interrupted instruction had called it */
	GO_CALLED_FROM_C,
	GO_SIGNAL_RETURN,
};

/* Per-file unwinder. In its custom rules, `kind` is a go_role and `operand` is the frame size. */
struct go_unwinder {
	struct frame_unwinder base;
	const struct go_table *table;
};

/* Borrows `table`. */
struct go_unwinder go_unwinder_make(const struct go_table *table);
/* Initializes `out` as the row of an ordinary frame. */
void go_init_plain_row(const struct arch *arch, int32_t frame_size, struct row *out);
