/* How user space describes a target cgroup's path to the BPF programs. */
#pragma once

#include <linux/types.h>

enum { CGROUP_PATH_SIZE = 1024 }; /* the kernel's TRACE_CGROUP_PATH_LEN */

struct cgroup_path {
	__u64 mount_id;		       /* of the ancestor at the mount point */
	__u32 depth;		       /* below that ancestor */
	__u32 suffix_size;	       /* including the NUL */
	char suffix[CGROUP_PATH_SIZE]; /* the path from that ancestor, with a leading slash */
};
