/* Symbolic registers and stack along one code path, relative to their initial values. */
#pragma once

#include "unwind/arch.h"
#include "unwind/inference/machine_code.h"

enum { MAX_LOADS = 2, MAX_SLOTS = 24 };

/* Bases other than a register's initial value. */
enum { BASE_MOVED_SP = REGISTER_COUNT /* aligned, or moved by alloca */, BASE_UNKNOWN };

/* base + offsets[0], or [base + offsets[0]] + offsets[1], and so on. Unused offsets are 0. */
struct value {
	uint16_t base;
	uint16_t loads;
	int32_t offsets[MAX_LOADS + 1];
};

struct slot {
	struct value address;
	struct value content;
};

struct path_state {
	struct value registers[REGISTER_COUNT];
	size_t slot_count;
	struct slot slots[MAX_SLOTS]; /* what the path has stored */
};

void path_state_init(struct path_state *state);
void path_state_run(struct path_state *state, const struct arch *arch,
		    const struct instruction *instruction);
void path_state_invalidate(struct path_state *state, const struct arch *arch, uint64_t registers);

/* Returns whether the frame pointer points to a saved copy of its initial value. */
bool path_state_has_frame(const struct path_state *state, const struct arch *arch);
/* Whether the frame pointer has been replaced by the word that it pointed at. */
bool path_state_has_left_frame(const struct path_state *state, const struct arch *arch);
/* Computes the row at the start of a path that has reached a return. */
bool path_state_get_start_row(const struct path_state *state, const struct arch *arch,
			      struct row *out);
/* Computes the row at the end of a path that began at a function's first instruction. */
bool path_state_get_end_row(const struct path_state *state, const struct arch *arch,
			    struct row *out);

/* Sets `out` to `left` - `right`. Returns false unless the difference is constant. */
bool value_get_difference(struct value left, struct value right, int32_t *out);

static inline struct value value_make_initial(unsigned number)
{
	return (struct value){.base = number};
}
