/* The schedule of a recording that samples for only part of each cycle. */
#pragma once

#include <stdint.h>

struct duty {
	uint64_t on_ns; /* 0: always */
	uint64_t cycle_ns;
	uint64_t cycle_start_ns;
	uint64_t offset_ns; /* random per cycle, to avoid aliasing with periodic jobs */
};

struct duty duty_begin(uint64_t on_ns, uint64_t cycle_ns, uint64_t now_ns);
/* Returns whether sampling is on at `now_ns`. Sets `change_ns` to the next transition. */
bool duty_is_on(struct duty *duty, uint64_t now_ns, uint64_t *change_ns);
