/* The offsets that a time namespace adds to this process's clocks. BPF and perf ignore them. */
#pragma once

#include <stdint.h>

struct time_namespace_offsets {
	int64_t boottime_ns;
	int64_t monotonic_ns;
};

/* Set before main() and constant afterwards. Zero in the initial time namespace. */
extern struct time_namespace_offsets time_namespace_offsets;
