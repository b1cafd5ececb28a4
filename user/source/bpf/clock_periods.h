/*
 * The periods of the timers that together sample one CPU.
 *
 * A single timer at the requested rate aliases with periodic work. Varying its period would cost an
 * IPI for each change, and PERF_EVENT_IOC_PERIOD discards the time since the last tick. Instead,
 * the rate is split at random between timers whose periods then stay fixed. Their phases drift
 * through any cycle of the target, while their rates always add up to the requested one, so every
 * sample has the same weight and the CPU takes no additional interrupt.
 */
#pragma once

#include <stdint.h>

enum { CLOCK_TIMER_COUNT = 2 };

struct clock_periods {
	uint64_t timer_ns[CLOCK_TIMER_COUNT];
};

/* Returns random periods whose reciprocals add up to 1 / mean_period_ns. */
struct clock_periods clock_periods_choose(uint64_t mean_period_ns);
