/* The BPF programs: loading them, attaching the hooks, and their maps. */
#pragma once

#include "abi/control.h"
#include "source/bpf/options.h"
#include "source/bpf/probe_set.h"
#include "source/bpf/reorder_buffer.h"

struct programs;

struct ring_plan {
	uint32_t cpu_count; /* possible CPUs */
	uint32_t cpus_per_ring;
	uint32_t rings_per_class;
	uint32_t ring_count; /* of all ring classes; the sweep class has one ring */
	uint32_t ring_size;
};

/* Processes are followed from here on; nothing is sampled yet. */
[[nodiscard]] struct error *programs_create(const struct capture_options *options,
					    const struct ring_plan *plan, struct programs **out);
void programs_destroy(struct programs *programs);

/* The uprobes of all feature objects, which add their requests during programs_create(). */
struct probe_set *programs_get_probe_set(const struct programs *programs);
/* Returns nullptr without --heap. */
struct heap_bpf *programs_get_heap_probes(const struct programs *programs);
int programs_get_sampler_fd(const struct programs *programs);
/* Enables or disables the programs that have no perf event. */
void programs_set_sampling(struct programs *programs, bool on);
/* Sets the weight of a tick of the CPU clock. */
void programs_set_clock_period(struct programs *programs, uint64_t period_ns);
/*
 * Reports open waits older than `age_ns`. Can block, and must not be called concurrently. Returns
 * false if the ring became full.
 */
bool programs_sweep_waits(struct programs *programs, uint64_t age_ns);
int programs_get_sample_ring_fd(const struct programs *programs, uint32_t index);
int programs_get_process_ring_fd(const struct programs *programs);
int programs_get_kernel_namer_fd(const struct programs *programs, const char **response);

/* Adds a RECORD_JOIN at `time_ns` for each target that is running; for a command, none. */
[[nodiscard]] struct error *programs_find_targets(struct programs *programs, uint64_t time_ns,
						  struct reorder_buffer *records);
/* Registers every thread of the processes that have joined a target cgroup since the last call. */
[[nodiscard]] struct error *programs_register_joined_threads(struct programs *programs);
/* Returns 0, or the time from which process records have been lost since the last call. */
uint64_t programs_take_process_loss(struct programs *programs);
/* Returns 0, or when the CPU first came online since the last call. */
uint64_t programs_take_cpu_arrival(struct programs *programs, uint32_t cpu);
const struct cpu_state *programs_get_cpu_state(const struct programs *programs, uint32_t cpu);
void programs_set_linked_stacks(struct programs *programs, uint32_t tid,
				const struct linked_stacks *stacks);
void programs_set_process(struct programs *programs, uint32_t pid,
			  const struct process_settings *settings);
