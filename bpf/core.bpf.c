// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The object that every recording loads: process tracking and the perf event sampler. It owns the
 * maps that the other objects share. Its loader limits the function count (see the Makefile).
 */
#include "lib/perf_sampler.h"
/*
 * Programs load in this order. The kernel's CO-RE type cache cannot hold mm_struct with css_set, or
 * file with cgroup, and each miss costs half a millisecond, so users of the former come first.
 */
#include "lib/processes.h"

#include "lib/cgroup_paths.h"
#include "lib/hotplug.h"
#include "lib/kernel_names.h"
