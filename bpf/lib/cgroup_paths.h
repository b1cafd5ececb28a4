// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Follows the path of a target cgroup that is removed and created again, as at a service restart.
 */
#pragma once

#include "abi/cgroup.h"
#include "lib/targets.h"

const volatile struct cgroup_path target_cgroup_paths[MAX_TARGET_CGROUPS];

/* The kernel serializes the tracepoint, so one buffer suffices. */
char created_cgroup_suffix[CGROUP_PATH_SIZE];

/* path is cgroup's absolute path, which user space cannot know inside a cgroup namespace. */
static __always_inline bool has_target_path(const struct cgroup *cgroup, const char *path,
					    const volatile struct cgroup_path *target)
{
	char *suffix = created_cgroup_suffix;
	long size = bpf_probe_read_kernel_str(suffix, CGROUP_PATH_SIZE, path);

	if (size < target->suffix_size)
		return false;
	bpf_probe_read_kernel_str(suffix, CGROUP_PATH_SIZE, path + size - target->suffix_size);
	if (bpf_strncmp(suffix, CGROUP_PATH_SIZE, (const char *)target->suffix))
		return false;
	for (__u32 depth = 0; depth < target->depth; depth++)
		cgroup = get_parent_cgroup(cgroup);
	return BPF_CORE_READ(cgroup, kn, id) == target->mount_id;
}

/* Runs before the directory is visible, so no task of the new cgroup is missed. */
SEC("tp_btf/cgroup_mkdir")
int on_cgroup_create(__u64 *arguments)
{
	const struct cgroup *cgroup = (void *)arguments[0];
	const char *path = (void *)arguments[1];
	const struct cgroup *address = (const void *)read_kernel_word(&cgroup);

	path = (const char *)read_kernel_word(&path);
	if ((__u32)cgroup->root->hierarchy_id != settings.cgroup_hierarchy)
		return 0;
#pragma nounroll
	for (__u32 i = 0; i < MAX_TARGET_CGROUPS && i < settings.cgroup_count; i++)
		if (has_target_path(address, path, &target_cgroup_paths[i]))
			shared.target_cgroup_ids[i] = cgroup->kn->id;
	return 0;
}
