#include "source/bpf/tracefs.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/alloc.h"
#include "base/scope.h"

struct error *tracefs_open(int *out)
{
	scoped(fd) int mounted = open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (mounted >= 0 && faccessat(mounted, "events", F_OK, AT_EACCESS) == 0) {
		*out = take_fd(&mounted);
		return nullptr;
	}

	scoped(fd) int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0) {
		*out = fsmount(context, FSMOUNT_CLOEXEC, 0);
		if (*out >= 0)
			return nullptr;
	}
	if (errno == EPERM)
		return error_create(EACCES,
				    "tracefs is accessible only to root; run unspool with sudo");
	return error_from_errno("cannot open tracefs");
}

struct error *tracefs_read_event_id(int tracefs_fd, const char *event, uint64_t *out)
{
	scoped(memory) char *path = alloc_printf("events/%s/id", event);
	scoped(fd) int fd = openat(tracefs_fd, path, O_RDONLY | O_CLOEXEC);
	char text[24] = {};

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return error_from_errno("cannot read %s in tracefs", path);
	*out = strtoull(text, nullptr, 10);
	return nullptr;
}
