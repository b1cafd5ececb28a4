#include "daemon/spool/spool.h"

#include <dirent.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/spool/creation_order.h"
#include "daemon/spool/recovery.h"
#include "format/trace_reader.h"

/* A timestamp is incremented on a name collision, so it may exceed the start time by this much. */
enum { MAX_TIMESTAMP_OFFSET_MS = 1000 };

typedef VECTOR(uint64_t) timestamp_list;

static int compare_timestamps(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct error *list_files(const struct spool_directory *directory,
				enum file_role requested_role, timestamp_list *out)
{
	scoped(memory) struct dirent **names = nullptr;
	int count = scandirat(directory->fd, ".", &names, nullptr, nullptr);
	enum file_role role;
	uint64_t timestamp;

	if (count < 0)
		return error_from_errno("cannot list %s", directory->path);
	out->count = 0;
	for (int i = 0; i < count; i++) {
		if (file_name_parse(names[i]->d_name, &timestamp, &role) && role == requested_role)
			vector_push(out, timestamp);
		free(names[i]);
	}
	vector_sort(out, compare_timestamps);
	return nullptr;
}

/* Returns whether fd is a trace that starts at timestamp. Other files are never deleted. */
static bool has_start_time(int fd, uint64_t timestamp)
{
	struct recording *header;

	error_destroy(trace_read_header(fd, "", &header));

	uint64_t start_ms = header ? header->start_realtime_ns / NS_PER_MS : 0;

	recording_destroy(header);
	return start_ms && timestamp - start_ms <= MAX_TIMESTAMP_OFFSET_MS;
}

static void add_entry(struct spool *spool, uint64_t timestamp, const struct stat *status)
{
	vector_push(&spool->entries,
		    (struct spool_entry){timestamp, status->st_size, status->st_ino});
	spool->size += status->st_size;
}

/* A failure affects only the next daemon's deletion order, so recording continues. */
static void save_creation_order(const struct spool *spool)
{
	struct error *err = creation_order_save(spool);

	if (err)
		log_message("warning: %s", err->message);
	error_destroy(err);
}

static struct error *load_existing_files(struct spool *spool)
{
	const struct spool_directory *directory = &spool->directory;
	scoped(vector) timestamp_list timestamps = {0};
	scoped(intern_table) struct intern_table order = {}; /* an insertion-ordered set */
	struct stat status;

	creation_order_load(directory, &order);
	TRY(list_files(directory, FILE_COMPLETE, &timestamps));
	vector_for_each(timestamp, &timestamps)
		intern_add(&order, timestamp, sizeof(*timestamp));
	TRY(list_files(directory, FILE_PARTIAL, &timestamps));
	vector_for_each(timestamp, &timestamps) {
		TRY(recover_partial_file(directory, *timestamp));
		intern_add(&order, timestamp, sizeof(*timestamp));
	}
	TRY(list_files(directory, FILE_UNSENT, &timestamps));
	vector_for_each(timestamp, &timestamps)
		if (!spool_directory_has_file(directory, *timestamp, FILE_COMPLETE))
			spool_directory_remove_file(directory, *timestamp, FILE_UNSENT);
	for (uint32_t id = 1; id <= intern_get_count(&order); id++) {
		const uint64_t *timestamp = intern_get_key(&order, id);
		scoped(fd) int fd =
			spool_directory_open_file(directory, *timestamp, FILE_COMPLETE, &status);

		if (fd >= 0 && has_start_time(fd, *timestamp))
			add_entry(spool, *timestamp, &status);
	}
	save_creation_order(spool);
	return nullptr;
}

struct error *spool_open(const struct spool_options *options, struct spool **out)
{
	scoped(spool) struct spool *spool = NEW(struct spool);

	*spool = (struct spool){.options = *options, .directory.fd = -1};
	TRY(spool_directory_open(options->path, &spool->directory));
	TRY(load_existing_files(spool));
	*out = TAKE(spool);
	return nullptr;
}

void spool_destroy(struct spool *spool)
{
	if (!spool)
		return;
	spool_directory_release(&spool->directory);
	free(spool->entries.items);
	free(spool);
}

/* Keeps the file if its inode or size changed, because it was then replaced. */
static void delete_file(const struct spool_directory *directory, const struct spool_entry *entry)
{
	struct stat status;
	scoped(fd) int fd =
		spool_directory_open_file(directory, entry->timestamp, FILE_COMPLETE, &status);

	if (fd >= 0 && status.st_ino == entry->inode && (uint64_t)status.st_size == entry->size &&
	    !spool_directory_remove_file(directory, entry->timestamp, FILE_COMPLETE))
		log_message("cannot delete %s: %s",
			    file_name_format(entry->timestamp, FILE_COMPLETE).text,
			    strerror(errno));
	spool_directory_remove_file(directory, entry->timestamp, FILE_UNSENT);
}

static void delete_oldest_file(struct spool *spool)
{
	struct spool_entry *oldest = spool->entries.items;

	delete_file(&spool->directory, oldest);
	spool->size -= oldest->size;
	memmove(oldest, oldest + 1, --spool->entries.count * sizeof(*oldest));
}

static bool evict_for_disk_space(void *context)
{
	struct spool *spool = context;

	if (!spool->entries.count)
		return false;
	log_message("the disk is full: deleting %s early",
		    file_name_format(spool->entries.items[0].timestamp, FILE_COMPLETE).text);
	delete_oldest_file(spool);
	return true;
}

void spool_trim(struct spool *spool, uint64_t partial_size)
{
	uint64_t keep = spool->options.keep ?: UINT64_MAX;
	uint64_t max_size = spool->options.max_size ?: UINT64_MAX;

	while (spool->entries.count > 1 &&
	       (spool->entries.count > keep || spool->size + partial_size > max_size))
		delete_oldest_file(spool);
}

static struct error *create_file(struct spool *spool, uint64_t timestamp, enum file_role role,
				 int *out)
{
	while ((*out = spool_directory_create_file(&spool->directory, timestamp, role)) < 0)
		if ((errno != ENOSPC && errno != EDQUOT) || !evict_for_disk_space(spool))
			return error_from_errno("cannot create a file in %s",
						spool->directory.path);
	return nullptr;
}

static bool is_name_in_use(const struct spool_directory *directory, uint64_t timestamp)
{
	return spool_directory_has_file(directory, timestamp, FILE_COMPLETE) ||
	       spool_directory_has_file(directory, timestamp, FILE_PARTIAL) ||
	       spool_directory_has_file(directory, timestamp, FILE_UNSENT);
}

struct error *spool_begin_file(struct spool *spool, uint64_t realtime_ns, struct spool_file *out)
{
	uint64_t timestamp = realtime_ns / NS_PER_MS;
	scoped(fd) int marker_fd = -1;
	int fd;

	while (is_name_in_use(&spool->directory, timestamp))
		timestamp++;
	/* The marker is created first, so that a crash cannot leave an unsent trace without one. */
	if (spool->options.marks_unsent)
		TRY(create_file(spool, timestamp, FILE_UNSENT, &marker_fd));
	TRY(create_file(spool, timestamp, FILE_PARTIAL, &fd));

	scoped(memory) char *path = alloc_printf("%s/%s", spool->directory.path,
						 file_name_format(timestamp, FILE_PARTIAL).text);

	*out = (struct spool_file){timestamp, fd, output_create_from_fd(fd, path)};
	output_set_disk_full_handler(out->output, evict_for_disk_space, spool);
	return nullptr;
}

struct error *spool_complete_file(struct spool *spool, const struct spool_file *file)
{
	struct stat status;

	if (fdatasync(file->fd) || fstat(file->fd, &status))
		return error_from_errno("cannot write %s", output_get_name(file->output));

	struct error *err;

	while ((err = spool_directory_rename_file(&spool->directory, file->timestamp, FILE_PARTIAL,
						  FILE_COMPLETE))) {
		if (err->code != ENOSPC || !evict_for_disk_space(spool))
			return err;
		error_destroy(err);
	}
	add_entry(spool, file->timestamp, &status);
	save_creation_order(spool);
	return nullptr;
}

void spool_file_release(struct spool_file *file)
{
	output_destroy(file->output);
	fd_release(&file->fd);
}
