#include "base/untrusted.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/scope.h"
#include "base/spawner.h"

/* Files in these file systems are S_IFREG, but reads can have side effects or consume data. */
static bool is_kernel_interface(long file_system)
{
	return file_system == PROC_SUPER_MAGIC || file_system == SYSFS_MAGIC ||
	       file_system == DEBUGFS_MAGIC || file_system == TRACEFS_MAGIC;
}

/* overlayfs and eCryptfs forward close() to the underlying file system, which may be FUSE. */
static bool can_block_on_close(long file_system)
{
	return file_system == FUSE_SUPER_MAGIC || file_system == OVERLAYFS_SUPER_MAGIC ||
	       file_system == ECRYPTFS_SUPER_MAGIC;
}

static int reopen_if_regular(int opened_path)
{
	scoped(fd) int handle = opened_path;
	struct statfs file_system;
	struct stat status;
	char link[32];

	if (handle < 0 || fstat(handle, &status) || fstatfs(handle, &file_system))
		return -1;
	if (!S_ISREG(status.st_mode) || is_kernel_interface(file_system.f_type)) {
		errno = ENOEXEC;
		return -1;
	}
	if (can_block_on_close(file_system.f_type))
		spawner_prepare();
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	/* O_NONBLOCK: a lease on the file must not block open(). */
	return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int untrusted_open(int root_fd, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_NO_MAGICLINKS | (root_fd == AT_FDCWD ? 0 : RESOLVE_IN_ROOT),
	};
	long handle;
	int remaining_attempts = 8;

	/* EAGAIN: a rename or mount somewhere raced with a ".." in the path. */
	do
		handle = syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	while (handle < 0 && errno == EAGAIN && --remaining_attempts);
	return reopen_if_regular((int)handle);
}

int untrusted_open_proc_link(const char *path)
{
	return reopen_if_regular(open(path, O_PATH | O_CLOEXEC));
}
