/* Compares the weights of CPU samples with the CPU time that the scheduler charged the targets. */
#pragma once

#include "source/bpf/programs.h"

/* Returns an allocated message if significantly less was sampled, and otherwise nullptr. */
char *unsampled_time_describe(const struct programs *programs, uint32_t cpu_count);
