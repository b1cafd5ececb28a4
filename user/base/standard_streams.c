#include "base/standard_streams.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/scope.h"

struct error *standard_streams_reserve(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) >= 0)
			continue;
		/* stderr discards messages, but I/O on stdin and stdout must fail with EBADF. */
		if ((fd == STDERR_FILENO ? open("/dev/null", O_WRONLY | O_CLOEXEC) :
					   open("/", O_PATH | O_CLOEXEC)) < 0)
			return error_from_errno("cannot reserve the closed file descriptor %d", fd);
	}
	return nullptr;
}

/* All descriptors that unspool opens have FD_CLOEXEC. */
static bool is_inherited_pipe(int fd)
{
	struct stat status;

	return fcntl(fd, F_GETFD) == 0 && !fstat(fd, &status) &&
	       (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

struct error *standard_streams_close_pipes(bool keeps_stdout)
{
	scoped(fd) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null_fd < 0)
		return error_from_errno("cannot open /dev/null");

	DIR *directory = opendir("/proc/self/fd");

	if (!directory)
		return error_from_errno("cannot list /proc/self/fd");
	for (const struct dirent *entry; (entry = readdir(directory));) {
		char *end;
		int fd = (int)strtol(entry->d_name, &end, 10);

		if (!*end && fd != STDERR_FILENO && !(fd == STDOUT_FILENO && keeps_stdout) &&
		    is_inherited_pipe(fd))
			dup2(null_fd, fd);
	}
	closedir(directory);
	return nullptr;
}
