#include "daemon/spool/directory.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <time.h>

#include "base/invoking_user.h"
#include "base/log.h"
#include "base/output.h"

#define NAME_FORMAT "unspool-%Y%m%dT%H%M%S"

enum { MS_PER_SECOND = 1000 };

struct file_name file_name_format(uint64_t timestamp, enum file_role role)
{
	static const char *const extensions[FILE_ROLE_COUNT] = {
		[FILE_COMPLETE] = "pftrace",
		[FILE_PARTIAL] = "partial",
		[FILE_REWRITTEN] = "rewritten",
		[FILE_UNSENT] = "unsent",
	};
	time_t seconds = (time_t)(timestamp / MS_PER_SECOND);
	struct file_name name;
	struct tm utc;
	char stem[32] = "";

	if (gmtime_r(&seconds, &utc))
		strftime(stem, sizeof(stem), NAME_FORMAT, &utc);
	snprintf(name.text, sizeof(name.text), "%s%s.%03uZ.%s", role == FILE_COMPLETE ? "" : ".",
		 stem, (unsigned)(timestamp % MS_PER_SECOND), extensions[role]);
	return name;
}

bool file_name_parse(const char *name, uint64_t *timestamp, enum file_role *role)
{
	struct tm utc = {0};
	const char *fraction = strptime(name + (*name == '.'), NAME_FORMAT ".", &utc);

	if (!fraction)
		return false;
	*timestamp = (uint64_t)timegm(&utc) * MS_PER_SECOND + strtoul(fraction, nullptr, 10);
	for (*role = 0; *role < FILE_ROLE_COUNT; ++*role)
		if (strcmp(name, file_name_format(*timestamp, *role).text) == 0)
			return true;
	return false;
}

/* Returns fd. If fchown fails, as on a file system without owners, root keeps the file. */
static int chown_to_invoking_user(int fd)
{
	struct invoking_user invoking_user;

	if (fd >= 0 && invoking_user_find(&invoking_user) &&
	    fchown(fd, invoking_user.uid, invoking_user.gid))
		log_debug("cannot change a file's owner to uid %u: %s", invoking_user.uid,
			  strerror(errno));
	return fd;
}

static struct error *create_if_missing(const char *path)
{
	scoped(memory) char *parent_path = alloc_string(path);
	scoped(memory) char *copy = alloc_string(path);
	scoped(fd) int parent = -1;
	const char *name = basename(copy);

	if (faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0)
		return nullptr;
	TRY(output_open_directory(dirname(parent_path), &parent));
	if (mkdirat(parent, name, 0700))
		return error_from_errno("cannot create the directory %s", path);

	scoped(fd) int created = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	chown_to_invoking_user(created);
	return nullptr;
}

struct error *spool_directory_open(const char *path, struct spool_directory *out)
{
	scoped(fd) int path_fd = -1;

	TRY(create_if_missing(path));
	TRY(output_open_directory(path, &path_fd));

	scoped(fd) int fd = openat(path_fd, ".", O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS))
		return error_from_errno("cannot write in %s", path);
	if (flock(fd, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK ?
			       error_create(
				       EBUSY,
				       "another daemon is using %s; stop it, or choose another --dir",
				       path) :
			       error_from_errno("cannot lock %s", path);
	*out = (struct spool_directory){take_fd(&fd), path};
	return nullptr;
}

void spool_directory_release(struct spool_directory *directory)
{
	fd_release(&directory->fd);
}

int spool_directory_create_file(const struct spool_directory *directory, uint64_t timestamp,
				enum file_role role)
{
	return chown_to_invoking_user(openat(directory->fd, file_name_format(timestamp, role).text,
					     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

static bool is_trusted_file(const struct stat *status)
{
	errno = EPERM;
	return S_ISREG(status->st_mode) && invoking_user_trusts_owner(status->st_uid);
}

int spool_directory_open_file(const struct spool_directory *directory, uint64_t timestamp,
			      enum file_role role, struct stat *status)
{
	struct file_name name = file_name_format(timestamp, role);

	if (fstatat(directory->fd, name.text, status, AT_SYMLINK_NOFOLLOW) ||
	    !is_trusted_file(status))
		return -1;

	scoped(fd) int fd = openat(directory->fd, name.text, O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return fd >= 0 && !fstat(fd, status) && is_trusted_file(status) ? take_fd(&fd) : -1;
}

bool spool_directory_has_file(const struct spool_directory *directory, uint64_t timestamp,
			      enum file_role role)
{
	struct stat status;

	return !fstatat(directory->fd, file_name_format(timestamp, role).text, &status,
			AT_SYMLINK_NOFOLLOW);
}

bool spool_directory_remove_file(const struct spool_directory *directory, uint64_t timestamp,
				 enum file_role role)
{
	return !unlinkat(directory->fd, file_name_format(timestamp, role).text, 0);
}

struct error *spool_directory_rename_file(const struct spool_directory *directory,
					  uint64_t timestamp, enum file_role from,
					  enum file_role to)
{
	struct file_name name = file_name_format(timestamp, to);

	if (renameat(directory->fd, file_name_format(timestamp, from).text, directory->fd,
		     name.text))
		return error_from_errno("cannot create %s/%s", directory->path, name.text);
	return nullptr;
}
