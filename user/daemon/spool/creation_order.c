#include "daemon/spool/creation_order.h"

#include <fcntl.h>

#include "base/buffer.h"

#define ORDER_NAME ".order"
#define TEMPORARY_NAME ".order.new"

void creation_order_load(const struct spool_directory *directory, struct intern_table *timestamps)
{
	scoped(fd) int fd = openat(directory->fd, ORDER_NAME, O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	scoped(stream) FILE *file = fd < 0 ? nullptr : fdopen(take_fd(&fd), "r");
	struct file_name name;
	enum file_role role;
	uint64_t timestamp;

	while (file && fgets(name.text, sizeof(name.text), file)) {
		*strchrnul(name.text, '\n') = '\0';
		if (file_name_parse(name.text, &timestamp, &role))
			intern_add(timestamps, &timestamp, sizeof(timestamp));
	}
}

static bool is_sorted_by_name(const struct spool *spool)
{
	for (size_t i = 1; i < spool->entries.count; i++)
		if (spool->entries.items[i].timestamp < spool->entries.items[i - 1].timestamp)
			return false;
	return true;
}

struct error *creation_order_save(const struct spool *spool)
{
	int directory_fd = spool->directory.fd;
	scoped(buffer) struct buffer text = {};

	unlinkat(directory_fd, TEMPORARY_NAME, 0);
	if (is_sorted_by_name(spool)) {
		unlinkat(directory_fd, ORDER_NAME, 0);
		return nullptr;
	}
	vector_for_each(entry, &spool->entries)
		buffer_printf(&text, "%s\n",
			      file_name_format(entry->timestamp, FILE_COMPLETE).text);

	scoped(fd) int fd =
		openat(directory_fd, TEMPORARY_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	errno = ENOSPC; /* for a short write */
	if (fd < 0 || write(fd, text.data, text.size) != (ssize_t)text.size || fdatasync(fd) ||
	    renameat(directory_fd, TEMPORARY_NAME, directory_fd, ORDER_NAME))
		return error_from_errno("cannot write %s/" ORDER_NAME, spool->directory.path);
	return nullptr;
}
