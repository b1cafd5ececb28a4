/* Checks the system requirements for recording. Each error names the cause and the remedy. */
#pragma once

#include <stdint.h>

#include "base/error.h"

bool requirements_has_capability(unsigned capability);

[[nodiscard]] struct error *requirements_check_privilege(void);
[[nodiscard]] struct error *requirements_check_btf(void);
[[nodiscard]] struct error *requirements_check_proc(void);
/* Probes for the newest BPF feature that we use. Needs the privilege. */
[[nodiscard]] struct error *requirements_check_features(void);
/* Probes whether BPF may read kernel memory. Needs the privilege. */
[[nodiscard]] struct error *requirements_check_lockdown(void);
/* Refuses a kernel that can deadlock when BPF reads user memory. */
[[nodiscard]] struct error *requirements_check_user_reads(void);
/* Runs all checks except the probes, which only diagnose a failure to load. */
[[nodiscard]] struct error *requirements_check(void);

/* A KERNEL_VERSION(): that of the upstream release which this kernel was built from, or 0. */
uint32_t requirements_get_kernel_version(void);
/* The same check for kernel `version`. is_hardened() is slow, and is called only if needed. */
[[nodiscard]] struct error *requirements_check_user_reads_for_version(uint32_t version,
								      bool (*is_hardened)(void));
