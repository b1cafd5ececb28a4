/* Opening perf events. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "base/error.h"

/* Opens an event for all tasks on `cpu`. Fails with ENODEV if `cpu` is offline. */
[[nodiscard]] struct error *perf_event_open_on_cpu(struct perf_event_attr *attributes, int cpu,
						   int *out);
/* A program on a tracepoint runs on every CPU, for as long as *out is open. */
[[nodiscard]] struct error *perf_event_attach_tracepoint(uint64_t id, int program_fd, int *out);
[[nodiscard]] struct error *perf_event_set_program(int event_fd, int program_fd);
/* Returns the number of frames at which the kernel truncates a call chain. */
uint64_t perf_event_read_max_stack_depth(void);
/* Returns kernel.perf_event_max_sample_rate, which the kernel lowers when sampling is slow. */
uint64_t perf_event_read_max_sample_rate(void);
/* Returns the highest rate that the kernel does not throttle, slightly below the maximum. */
uint64_t perf_event_read_unthrottled_sample_rate(void);
