/* The perf events of every CPU, kept open while CPUs go offline and come back. */
#pragma once

#include "source/bpf/programs.h"
#include "source/bpf/sideband.h"

struct cpu_events;

/* Opens the side-band events, and adds them to `epoll_fd` to signal a filling buffer. */
[[nodiscard]] struct error *cpu_events_create(uint32_t cpu_count, int epoll_fd,
					      struct cpu_events **out);
void cpu_events_destroy(struct cpu_events *events);

/* Opens a disabled `sampled` event on each CPU, and attaches `program_fd` to it. */
[[nodiscard]] struct error *cpu_events_add_sampler(struct cpu_events *events,
						   const struct perf_event_attr *sampled,
						   int program_fd);
/* When a call with `on` false returns, no sample is in progress. */
void cpu_events_set_sampling(struct cpu_events *events, bool on);
/*
 * Returns 0, or the time from which records may be missing. Also reopens CPUs that came online, and
 * slows the clock if the kernel's limit has fallen.
 */
uint64_t cpu_events_drain(struct cpu_events *events, struct programs *programs,
			  struct reorder_buffer *records);
bool cpu_events_have_records(const struct cpu_events *events);
