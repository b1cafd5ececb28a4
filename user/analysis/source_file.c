#include "analysis/source_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/invoking_user.h"
#include "base/untrusted.h"

constexpr size_t TAB_WIDTH = 8;

static bool may_read(const struct stat *status)
{
	struct invoking_user user;

	return geteuid() != 0 || (status->st_mode & S_IROTH) ||
	       (invoking_user_find(&user) && status->st_uid == user.uid);
}

struct error *source_file_read(const char *path, struct source_file *out)
{
	scoped(fd) int fd = untrusted_open(AT_FDCWD, path);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_from_errno("cannot open source file %s", path);
	if (!may_read(&status))
		return error_create(
			EACCES,
			"source file %s has mode %03o, and root reads only those that anyone may read",
			path, status.st_mode & 0777);
	if ((size_t)status.st_size > MAX_SOURCE_FILE_SIZE)
		return error_create(EFBIG, "source file %s has %jd bytes; the limit is %zu", path,
				    (intmax_t)status.st_size, MAX_SOURCE_FILE_SIZE);

	ssize_t size = read(fd, buffer_reserve(&out->text, status.st_size + 1), status.st_size);

	if (size < 0)
		return error_from_errno("cannot read source file %s", path);
	out->text.size = size;
	out->modified_realtime_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
	for (ssize_t offset = 0; offset < size; offset++)
		if (!offset || out->text.data[offset - 1] == '\n')
			vector_push(&out->line_starts, offset);
	return nullptr;
}

void source_file_append_line(const struct source_file *file, size_t number, struct buffer *out)
{
	if (number - 1 >= file->line_starts.count)
		return;

	const char *text = file->text.data;
	size_t start = file->line_starts.items[number - 1], initial_size = out->size;
	size_t end = number < file->line_starts.count ? file->line_starts.items[number] :
							file->text.size;

	while (end > start && (text[end - 1] == '\n' || text[end - 1] == '\r'))
		end--;
	for (size_t offset = start; offset < end; offset++) {
		size_t width = text[offset] == '\t' ?
				       TAB_WIDTH - (out->size - initial_size) % TAB_WIDTH :
				       1;

		memset(buffer_extend(out, width), text[offset] == '\t' ? ' ' : text[offset], width);
	}
}

void source_file_release(struct source_file *file)
{
	buffer_release(&file->text);
	vector_deinit(&file->line_starts);
}
