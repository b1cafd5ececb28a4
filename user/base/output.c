#include "base/output.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/invoking_user.h"

enum { DIRECTORY_FLAGS = O_PATH | O_DIRECTORY | O_CLOEXEC, MAX_LINKS = 40 };

struct output {
	int fd;
	bool is_fd_borrowed;
	bool has_write_error;
	uint64_t size;
	char *name;
	bool (*free_space)(void *context);
	void *free_space_context;
	/* Set only for a file that output_create() created: */
	int directory;
	char *file_name;
	char *temporary_name;	 /* nullptr once published */
	bool has_moved_previous; /* to NAME.old */
};

static struct output *allocate_output(int fd, const char *name)
{
	struct output *output = NEW(struct output);

	*output = (struct output){.fd = fd, .directory = -1, .name = alloc_string(name)};
	return output;
}

struct output *output_create_from_fd(int fd, const char *name)
{
	struct output *output = allocate_output(fd, name);

	output->is_fd_borrowed = true;
	return output;
}

static bool is_in_proc(int fd)
{
	struct statfs file_system;

	return !fstatfs(fd, &file_system) && file_system.f_type == PROC_SUPER_MAGIC;
}

struct path_walk {
	int remaining_links;
	char *untrusted_link; /* the name of the link that ended the walk */
};

static int walk_path(struct path_walk *walk, int start_fd, char *path);

/* Resolves the link in user space: it could be replaced after the check, or lead to other links. */
static int walk_link(struct path_walk *walk, int parent, const char *name)
{
	scoped(fd) int link = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	char target[PATH_MAX] = "";
	struct stat status;

	if (link < 0 || fstat(link, &status))
		return -1;
	if (!S_ISLNK(status.st_mode) || !walk->remaining_links--) {
		errno = S_ISLNK(status.st_mode) ? ELOOP : ENOTDIR;
		return -1;
	}

	bool is_proc_link = is_in_proc(link);

	/* In a user namespace, /proc/self appears to be owned by nobody. */
	if (!invoking_user_trusts_owner(status.st_uid) &&
	    !(is_proc_link && strcmp(name, "self") == 0)) {
		walk->untrusted_link = alloc_string(name);
		return -1;
	}
	if (is_proc_link)
		return openat(parent, name, DIRECTORY_FLAGS);
	return readlinkat(link, "", target, sizeof(target) - 1) < 0 ?
		       -1 :
		       walk_path(walk, parent, target);
}

/* Returns a new descriptor, or -1 with errno set. Modifies `path`. */
static int walk_path(struct path_walk *walk, int start_fd, char *path)
{
	int directory = openat(start_fd, *path == '/' ? "/" : ".", DIRECTORY_FLAGS);
	char *position;

	for (char *component = strtok_r(path, "/", &position); component && directory >= 0;
	     component = strtok_r(nullptr, "/", &position)) {
		scoped(fd) int parent = directory;

		directory = openat(parent, component, DIRECTORY_FLAGS | O_NOFOLLOW);
		if (directory < 0 && errno == ENOTDIR)
			directory = walk_link(walk, parent, component);
	}
	return directory;
}

struct error *output_open_directory(const char *path, int *out)
{
	scoped(memory) char *path_copy = alloc_string(path);
	struct path_walk walk = {MAX_LINKS};

	*out = walk_path(&walk, AT_FDCWD, path_copy);

	scoped(memory) char *untrusted_link = walk.untrusted_link;

	if (untrusted_link)
		return error_create(EPERM, "%s is another user's link; choose another directory",
				    untrusted_link);
	if (*out < 0 && errno == ENOENT)
		return error_create(ENOENT, "the directory %s does not exist; create it first",
				    path);
	return *out < 0 ? error_from_errno("cannot open the directory %s", path) : nullptr;
}

/* /dev/stdout and a shell's /dev/fd/63 are links too, but only root can create them. */
static bool is_system_link(int directory, const struct stat *link)
{
	struct stat directory_status;
	struct stat dev_status;

	if (is_in_proc(directory))
		return true;
	return link->st_uid == 0 && !fstat(directory, &directory_status) &&
	       !stat("/dev", &dev_status) && directory_status.st_dev == dev_status.st_dev &&
	       directory_status.st_ino == dev_status.st_ino;
}

static struct error *open_special_file(struct output *output, const struct stat *status)
{
	bool is_link = S_ISLNK(status->st_mode);
	struct stat opened;

	if (S_ISDIR(status->st_mode))
		return error_create(EISDIR, "it is a directory; give a file name");
	if (is_link && !is_system_link(output->directory, status))
		return error_create(ELOOP, "it is a symbolic link; remove it, or name its target");
	if (S_ISFIFO(status->st_mode) && !invoking_user_trusts_owner(status->st_uid))
		return error_create(EPERM, "it is another user's pipe; choose another name");
	output->fd = openat(output->directory, output->file_name,
			    O_WRONLY | O_CLOEXEC | O_NOCTTY | (is_link ? O_APPEND : O_NOFOLLOW));
	if (output->fd < 0 || fstat(output->fd, &opened))
		return error_create(errno, "%s", strerror(errno));
	if (!is_link && (opened.st_ino != status->st_ino || opened.st_mode != status->st_mode))
		return error_create(EAGAIN, "it was replaced while being opened");
	close(take_fd(&output->directory));
	return nullptr;
}

static struct error *create_file(struct output *output)
{
	scoped(memory) char *name = alloc_printf(".unspool-%08x", arc4random());
	struct invoking_user invoking_user;

	output->fd = openat(output->directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (output->fd < 0)
		return error_create(errno, "%s; choose another path with -o", strerror(errno));
	output->temporary_name = TAKE(name);
	/* EPERM: a file system without owners, or one that squashes root. */
	if (invoking_user_find(&invoking_user) &&
	    fchown(output->fd, invoking_user.uid, invoking_user.gid) && errno != EPERM)
		return error_from_errno("cannot change the file's owner to uid %u",
					invoking_user.uid);
	return nullptr;
}

static struct error *open_path(struct output *output)
{
	scoped(memory) char *directory = alloc_string(output->name);
	const char *slash = strrchr(output->name, '/');
	struct stat status;

	output->file_name = alloc_string(slash ? slash + 1 : output->name);
	if (!*output->file_name)
		return error_create(EISDIR, "the path has no file name");
	TRY(output_open_directory(dirname(directory), &output->directory));
	if (fstatat(output->directory, output->file_name, &status, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ? create_file(output) :
					 error_create(errno, "%s", strerror(errno));
	return S_ISREG(status.st_mode) ? create_file(output) : open_special_file(output, &status);
}

struct error *output_create(const char *path, struct output **out)
{
	if (strcmp(path, "-") == 0) {
		*out = output_create_from_fd(STDOUT_FILENO, "standard output");
		return nullptr;
	}

	scoped(output) struct output *output = allocate_output(-1, path);
	struct error *err = open_path(output);

	if (err)
		return error_wrap(err, "cannot write %s", path);
	*out = TAKE(output);
	return nullptr;
}

struct error *output_publish(struct output *output)
{
	if (!output->temporary_name)
		return nullptr;

	scoped(memory) char *old = alloc_printf("%s.old", output->file_name);
	int directory = output->directory;
	struct stat previous;

	/* A failed or killed run leaves an empty file, which must not replace NAME.old. */
	if (!fstatat(directory, output->file_name, &previous, AT_SYMLINK_NOFOLLOW) &&
	    previous.st_size) {
		if (renameat(directory, output->file_name, directory, old))
			return error_from_errno("cannot keep the existing file as %s.old",
						output->name);
		output->has_moved_previous = true;
	}
	if (renameat(directory, output->temporary_name, directory, output->file_name))
		return error_from_errno("cannot create %s", output->name);
	free(TAKE(output->temporary_name));
	return nullptr;
}

struct error *output_revert(struct output *output, struct error *cause)
{
	if (!output->has_write_error || output->directory < 0 || output->temporary_name)
		return cause;

	const char *name = output->file_name;
	scoped(memory) char *old = alloc_printf("%s.old", name);
	scoped(memory) char *incomplete = alloc_printf("%s.incomplete", name);
	int directory = output->directory;

	if (faccessat(directory, old, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) ||
	    (output->size ? renameat(directory, name, directory, incomplete) :
			    unlinkat(directory, name, 0)))
		return cause;
	if (output->has_moved_previous)
		renameat(directory, old, directory, name);
	if (!output->size)
		return cause;

	struct error *err = error_create(cause->code, "%s; what was written is in %s.incomplete",
					 cause->message, output->name);

	error_destroy(cause);
	return err;
}

void output_destroy(struct output *output)
{
	if (!output)
		return;
	if (output->temporary_name)
		unlinkat(output->directory, output->temporary_name, 0);
	if (!output->is_fd_borrowed)
		fd_release(&output->fd);
	fd_release(&output->directory);
	free(output->temporary_name);
	free(output->file_name);
	free(output->name);
	free(output);
}

/* Removes the last `size` bytes, since a trace reader cannot parse past a partial write. */
static void truncate_partial_write(int fd, size_t size)
{
	off_t start = lseek(fd, -(off_t)size, SEEK_CUR);

	if (size && start >= 0 && ftruncate(fd, start))
		lseek(fd, 0, SEEK_END);
}

void output_set_disk_full_handler(struct output *output, bool (*free_space)(void *context),
				  void *context)
{
	output->free_space = free_space;
	output->free_space_context = context;
}

/* Returns whether the failed write should be retried. Preserves errno. */
static bool can_retry(const struct output *output)
{
	int code = errno;
	bool has_freed_space = (code == ENOSPC || code == EDQUOT) && output->free_space &&
			       output->free_space(output->free_space_context);

	/* Another process that shares the pipe or terminal may have set O_NONBLOCK. */
	if (code == EAGAIN)
		poll(&(struct pollfd){output->fd, POLLOUT}, 1, -1);
	errno = code;
	return has_freed_space || code == EINTR || code == EAGAIN;
}

struct error *output_write(struct output *output, const void *data, size_t size)
{
	for (size_t total_written = 0; total_written < size;) {
		ssize_t written =
			write(output->fd, (const char *)data + total_written, size - total_written);

		if (written >= 0) {
			total_written += written;
		} else if (!can_retry(output)) {
			struct error *err = error_from_errno("cannot write %s", output->name);

			truncate_partial_write(output->fd, total_written);
			output->has_write_error = true;
			return err;
		}
	}
	output->size += size;
	return nullptr;
}

struct error *output_drain(struct output *output, struct buffer *buffer)
{
	size_t size = buffer->size;

	buffer->size = 0;
	return output_write(output, buffer->data, size);
}

const char *output_get_name(const struct output *output)
{
	return output->name;
}

uint64_t output_get_size(const struct output *output)
{
	return output->size;
}

bool output_is_stdout(const struct output *output)
{
	struct stat output_status;
	struct stat stdout_status;

	return output->fd == STDOUT_FILENO ||
	       (!fstat(output->fd, &output_status) && !S_ISCHR(output_status.st_mode) &&
		!fstat(STDOUT_FILENO, &stdout_status) &&
		output_status.st_dev == stdout_status.st_dev &&
		output_status.st_ino == stdout_status.st_ino);
}

bool output_is_terminal(const struct output *output)
{
	return isatty(output->fd);
}
