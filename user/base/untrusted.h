/* Opening paths that a profiled program or another user controls. */
#pragma once

/*
 * These functions return a read-only descriptor of a regular file, or -1 with errno set. A device
 * or FIFO is rejected without being opened. They can block in the file system, as can closing the
 * descriptor or any duplicate of it.
 */

/* Resolves `path` and its links as if `root_fd` were "/". AT_FDCWD selects normal resolution. */
int untrusted_open(int root_fd, const char *path);
/* Follows one of /proc's links to an open file, such as /proc/PID/map_files/RANGE. */
int untrusted_open_proc_link(const char *path);
