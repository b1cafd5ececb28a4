#include "runtime/jit_map/target.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/scope.h"

enum { DIRECTORY_FLAGS = O_PATH | O_DIRECTORY | O_CLOEXEC, FIELDS_BEFORE_START_TIME = 20 };

static FILE *jit_target_open_proc_file(const struct jit_target *target, const char *name)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): -1 fails with EBADF */
	int fd = openat(target->proc_fd, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? nullptr : fdopen(fd, "r");
}

/* Returns false if the pid has been reused by another process. */
static bool has_start_time(const struct jit_target *target)
{
	scoped(stream) FILE *file = jit_target_open_proc_file(target, "stat");
	uint64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
	/* /proc adds the offset of the reader's time namespace. */
	uint64_t expected_ticks =
		(target->pid_start_ns + time_namespace_offsets.boottime_ns) / tick_ns;
	char text[1024] = "";

	if (!file || !fread(text, 1, sizeof(text) - 1, file))
		return false;

	const char *cursor = strrchr(text, ')');

	for (int i = 0; cursor && i < FIELDS_BEFORE_START_TIME; i++)
		cursor = strchr(cursor + 1, ' ');
	return cursor && (!target->pid_start_ns || strtoull(cursor, nullptr, 10) == expected_ticks);
}

static uint32_t parse_second_number(const char *text)
{
	char *rest;

	strtoul(text, &rest, 10);
	return strtoul(rest, nullptr, 10);
}

void jit_target_update(struct jit_target *target)
{
	scoped(stream) FILE *status = jit_target_open_proc_file(target, "status");
	scoped(memory) char *line = nullptr;
	size_t capacity = 0;

	while (status && getline(&line, &capacity, status) > 0) {
		char *value = strchr(line, '\t');

		if (!value)
			continue;
		*value++ = '\0';
		if (strcmp(line, "Uid:") == 0)
			target->uid = parse_second_number(value);
		else if (strcmp(line, "NSpid:") == 0)
			target->inner_pid = strtoul(strrchr(value, '\t') ?: value, nullptr, 10);
	}
}

void jit_target_open(struct jit_target *target)
{
	struct open_how how = {.flags = DIRECTORY_FLAGS,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u", target->pid);
	target->proc_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (target->proc_fd >= 0 && !has_start_time(target))
		close(take_fd(&target->proc_fd));
	target->inner_pid = target->pid;
	target->uid = target->real_uid;
	jit_target_update(target);
	snprintf(path, sizeof(path), "task/%u/root", target->tid);
	target->root_fd = openat(target->proc_fd, "root", DIRECTORY_FLAGS);
	if (target->root_fd < 0)
		target->root_fd = openat(target->proc_fd, path, DIRECTORY_FLAGS);
	if (target->root_fd < 0 && target->inner_pid == target->pid)
		target->root_fd = open("/", DIRECTORY_FLAGS);
	target->tmp_fd = (int)syscall(SYS_openat2, target->root_fd, "tmp", &how, sizeof(how));
}

void jit_target_close(struct jit_target *target)
{
	fd_release(&target->proc_fd);
	fd_release(&target->root_fd);
	fd_release(&target->tmp_fd);
}

bool jit_target_trusts(const struct jit_target *target, uint32_t owner)
{
	return !owner || owner == target->uid || owner == target->real_uid;
}

int jit_target_find_in_tmp(const struct jit_target *target, const char *name, unsigned type)
{
	/* Anyone can put a link there, to a file that has the right owner. */
	scoped(fd) int fd = openat(target->tmp_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return -1;
	if ((status.st_mode & S_IFMT) == type && jit_target_trusts(target, status.st_uid))
		return take_fd(&fd);
	errno = EPERM;
	return -1;
}
