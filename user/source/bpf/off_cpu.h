/* The BPF object that records waits: bpf/off_cpu.bpf.c. */
#pragma once

#include "abi/control.h"
#include "source/bpf/bpf_loader.h"

struct off_cpu_bpf;

/* Loads the object and attaches its programs. */
[[nodiscard]] struct error *off_cpu_create(const struct bpf_loader *core,
					   const struct capture_settings *settings,
					   struct off_cpu_bpf **out);
/*
 * Replaces the programs of `original` that take samples with ones that have new `settings`. It can
 * be called while sampling is on. `original` still tracks context switches, so it must be kept.
 */
[[nodiscard]] struct error *off_cpu_reload_samplers(const struct bpf_loader *core,
						    const struct capture_settings *settings,
						    struct off_cpu_bpf *original,
						    struct off_cpu_bpf **out);
void off_cpu_destroy(struct off_cpu_bpf *off_cpu);
/* Returns the link of the task iterator that sweeps ongoing waits. `off_cpu` owns it. */
int off_cpu_get_sweep_link_fd(const struct off_cpu_bpf *off_cpu);
