/* Extracts the systemd unit, container and pod from a cgroup path. */
#pragma once

#include <limits.h>

/* A field is "" if the path lacks it. With nested matches, the innermost is used. */
struct origin {
	char systemd_unit[NAME_MAX + 1];
	char container_id[64 + 1];
	char pod_uid[36 + 1];
};

/* Supports Docker, containerd, CRI-O and Podman, with the cgroupfs or systemd driver. */
struct origin origin_parse_cgroup(const char *path);
