// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The optional stage of the perf event sampler that reads language runtimes. It must not access
 * kernel types: one CO-RE relocation makes libbpf parse the kernel's BTF, which takes 20 ms.
 */
#include "lib/sampler_stages.h"
#include "runtime/runtimes.h"

SEC("perf_event")
int add_runtimes(struct perf_context *context)
{
	struct sampled_task sampled;

	if (restore_sampled_task(&sampled))
		capture_runtime_state(&sampled);
	bpf_tail_call(context, &sampler_stages, SAMPLER_STAGE_FINISH);
	return 0;
}
