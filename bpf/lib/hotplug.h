// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Reports when a CPU comes online. A uevent would arrive late and without a timestamp, and none is
 * sent after a suspend.
 */
#pragma once

#include "lib/processes.h"
#include "lib/sample_output.h"

/* The last hotplug step makes the CPU schedulable, and perf is initialized by then. */
SEC("tp_btf/cpuhp_enter")
int on_hotplug_step(__u64 *arguments)
{
	__u32 index = arguments[0];
	int target = (int)arguments[1];
	int step = (int)arguments[2];
	struct cpu_state *cpu = bpf_map_lookup_elem(&cpus, &index);

	if (!cpu || step + 1 != target)
		return 0;
	__sync_val_compare_and_swap(&cpu->came_online_ns, 0, bpf_ktime_get_boot_ns());

	void *wakeup_record = bpf_ringbuf_reserve(&process_ring, sizeof(__u64), 0);

	if (wakeup_record)
		bpf_ringbuf_discard(wakeup_record, BPF_RB_FORCE_WAKEUP);
	return 0;
}
