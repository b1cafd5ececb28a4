#include "process/binary.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"

enum { MAX_IDLE_FILES = 256 };

struct binary_set {
	struct io_worker_pool *io_worker_pool;
	const struct process_access *access;
	void (*retire)(struct binary *binary);
	struct binary *by_key;
	struct binary *by_identity; /* those that are open */
	struct binary *idle;	    /* oldest first */
	size_t idle_count;
	size_t idle_limit;
	struct binary *root_holders[MAX_SPARE_ROOTS]; /* not references */
	size_t next_root_holder;
};

struct open_job {
	struct job job;
	struct binary *binary;
	struct file_search search;
	struct mapped_file file;
	uint64_t started_ns;
	int error_code;
};

struct binary_set *binary_set_create(struct io_worker_pool *io_worker_pool,
				     const struct process_access *access,
				     void (*retire)(struct binary *binary))
{
	struct binary_set *set = NEW(struct binary_set);
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	set->idle_limit = MIN(MAX_IDLE_FILES, files.rlim_cur / 8);
	set->io_worker_pool = io_worker_pool;
	set->access = access;
	set->retire = retire;
	return set;
}

static size_t get_key_size(const struct mapping_record *mapping)
{
	return sizeof(mapping->key) + strlen(mapping->path);
}

static void remove_from_key_index(struct binary *binary)
{
	if (binary->is_listed_by_key)
		HASH_DELETE(by_key, binary->set->by_key, binary);
	binary->is_listed_by_key = false;
}

static void run_destroy_job(struct job *job)
{
	struct binary *binary = container_of(job, struct binary, job);

	mapped_file_deinit(&binary->file);
	free(binary->first_mapping);
	free(binary->identity);
	free(binary);
}

void binary_destroy(struct binary *binary)
{
	binary->job = (struct job){.run = run_destroy_job};
	io_worker_pool_submit(binary->set->io_worker_pool, &binary->job);
}

static void evict_binary(struct binary *binary)
{
	struct binary_set *set = binary->set;

	remove_from_key_index(binary);
	if (binary->identity)
		HASH_DELETE(by_identity, set->by_identity, binary);
	for (size_t i = 0; i < MAX_SPARE_ROOTS; i++)
		if (set->root_holders[i] == binary)
			set->root_holders[i] = nullptr;
	binary_drop(binary->same_as);
	if (binary->native_code)
		set->retire(binary);
	else
		binary_destroy(binary);
}

static void leave_idle_list(struct binary *binary)
{
	DL_DELETE(binary->set->idle, binary);
	binary->set->idle_count--;
}

struct binary *binary_hold(struct binary *binary)
{
	if (binary && !binary->references++)
		leave_idle_list(binary);
	return binary;
}

/* An unreferenced file is likely to be mapped again, so it stays open on the idle list. */
void binary_drop(struct binary *binary)
{
	if (!binary || --binary->references)
		return;
	binary->idle_since_ns =
		binary->set->access->is_stored ? UINT64_MAX - 1 : clock_get_time_ns();
	DL_APPEND(binary->set->idle, binary);
	binary->set->idle_count++;
}

void binary_set_expire(struct binary_set *set, uint64_t idle_since_ns)
{
	while (set->idle &&
	       (set->idle->idle_since_ns < idle_since_ns || set->idle_count > set->idle_limit)) {
		struct binary *oldest = set->idle;

		leave_idle_list(oldest);
		evict_binary(oldest);
	}
}

void binary_set_destroy(struct binary_set *set)
{
	free(set);
}

static void run_open_job(struct job *job)
{
	struct open_job *open = container_of(job, struct open_job, job);

	open->started_ns = clock_get_time_ns();

	const struct process_access *access = open->binary->set->access;
	struct error *err = access->open_file(access, &open->search, &open->file);

	open->error_code = err ? err->code : 0;
	if (err)
		log_debug_error(error_wrap(err, "cannot use %s", open->search.mapping->path));
	fd_release(&open->search.earlier_fd);
	for (size_t i = 0; i < MAX_SPARE_ROOTS; i++)
		fd_release(&open->search.spare_roots[i]);
}

/*
 * The identity includes the path, because a stripped copy has the original's build id. The build id
 * detects new content better than the ctime, which each new hard link also changes. With one link
 * the ctime is included too: a file can be overwritten and restored with its mtime, and reads in
 * between have failed.
 */
static char *format_identity(const struct binary *binary)
{
	const struct elf_file *elf = binary->file.elf;
	const struct stat *status = &elf->status;
	uint64_t content = elf->build_id.size ?
				   XXH3_64bits_withSeed(elf->build_id.bytes, elf->build_id.size,
							elf_file_get_code_size(elf)) :
				   timespec_to_ns(status->st_ctim);

	if (elf->build_id.size && status->st_nlink == 1)
		content ^= timespec_to_ns(status->st_ctim);
	return alloc_printf("%d %lx %lx %lx %lx %lx %s", elf->machine, status->st_dev,
			    status->st_ino, status->st_size, timespec_to_ns(status->st_mtim),
			    content, binary_get_path(binary));
}

static void register_opened_binary(struct binary *binary)
{
	struct binary_set *set = binary->set;
	scoped(memory) char *identity = format_identity(binary);
	struct binary *known;

	HASH_FIND(by_identity, set->by_identity, identity, strlen(identity), known);
	binary->same_as = binary_hold(known);
	if (!known) {
		binary->identity = TAKE(identity);
		HASH_ADD_KEYPTR(by_identity, set->by_identity, binary->identity,
				strlen(binary->identity), binary);
	}
	if (!known && binary->file.root_fd >= 0)
		set->root_holders[set->next_root_holder++ % MAX_SPARE_ROOTS] = binary;
}

static void close_duplicate(struct job *job)
{
	struct open_job *open = container_of(job, struct open_job, job);

	mapped_file_deinit(&open->file);
	free(open);
}

static void start_opening(struct binary *binary, const struct mapping_record *mapping,
			  const uint32_t *related_pids, const struct elf_file *earlier);

static void finish_open_job(struct job *job)
{
	struct open_job *open = container_of(job, struct open_job, job);
	struct binary *binary = open->binary;
	scoped(memory) struct mapping_record *later = TAKE(binary->later_mapping);

	free((void *)open->search.mapping);
	binary->checked_ns = open->started_ns;
	if (!open->error_code) {
		binary->state = BINARY_OPEN;
		binary->file = open->file;
		register_opened_binary(binary);
	} else if (open->error_code == ENOEXEC) {
		binary->state = BINARY_NOT_ELF;
	} else if (later) {
		start_opening(binary, later, (uint32_t[MAX_RELATED_PIDS]){later->tid}, nullptr);
	} else {
		binary->state = BINARY_UNREADABLE;
	}
	if (binary->same_as) {
		binary->file = (struct mapped_file){.valid_from_ns = open->file.valid_from_ns,
						    .ctime_ns = open->file.ctime_ns,
						    .root_fd = -1};
		open->job = (struct job){.run = close_duplicate};
		io_worker_pool_submit(binary->set->io_worker_pool, &open->job);
	} else {
		free(open);
	}
	binary_drop(binary);
}

static void start_opening(struct binary *binary, const struct mapping_record *mapping,
			  const uint32_t *related_pids, const struct elf_file *earlier)
{
	struct binary_set *set = binary->set;
	struct open_job *open = NEW(struct open_job);

	open->job = (struct job){.run = run_open_job, .done = finish_open_job, .is_urgent = true};
	open->binary = binary_hold(binary);
	open->search.mapping = mapping_record_copy(mapping);
	open->search.earlier_fd = earlier ? fcntl(earlier->fd, F_DUPFD_CLOEXEC, 0) : -1;
	memcpy(open->search.related_pids, related_pids, sizeof(open->search.related_pids));
	for (size_t i = 0; i < MAX_SPARE_ROOTS; i++) {
		const struct binary *holder = mapping->was_running ? nullptr : set->root_holders[i];

		open->search.spare_roots[i] =
			holder ? fcntl(holder->file.root_fd, F_DUPFD_CLOEXEC, 0) : -1;
	}
	io_worker_pool_submit(set->io_worker_pool, &open->job);
}

/*
 * An inode can be rewritten, so a file without a build id is reopened after each new mapping. A
 * build id survives patching and symbol renames, but the ctime detects those changes.
 */
static bool can_reuse_binary(struct binary *binary, const struct mapping_record *mapping)
{
	if (binary->state == BINARY_OPENING || binary->set->access->is_stored)
		return true;
	if (binary->state == BINARY_UNREADABLE)
		return false;
	if (mapping->header.time_ns <= binary->checked_ns || strcmp(mapping->path, VDSO_NAME) == 0)
		return true;

	const struct elf_file *elf = binary_resolve(binary)->file.elf;

	if (mapping->key.build_id.size && elf)
		binary->checked_ns = mapped_file_get_unchanged_until(elf, binary->file.ctime_ns);
	return mapping->header.time_ns <= binary->checked_ns;
}

struct binary *binary_set_find(struct binary_set *set, const struct mapping_record *mapping,
			       const uint32_t related_pids[MAX_RELATED_PIDS])
{
	struct binary *binary;

	if (!mapping_record_has_file(mapping))
		return nullptr;
	HASH_FIND(by_key, set->by_key, &mapping->key, get_key_size(mapping), binary);
	if (binary && can_reuse_binary(binary, mapping)) {
		if (binary->state == BINARY_OPENING && !set->access->is_stored) {
			free(binary->later_mapping);
			binary->later_mapping = mapping_record_copy(mapping);
			/*
			 * The file that the retry opens must also be valid for the first mapping.
			 */
			binary->later_mapping->header.time_ns =
				binary->first_mapping->header.time_ns;
			binary->later_mapping->is_backdated = true;
		}
		return binary_hold(binary);
	}

	const struct elf_file *earlier = binary ? binary_resolve(binary)->file.elf : nullptr;

	if (binary)
		remove_from_key_index(binary);
	binary = NEW(struct binary);
	*binary = (struct binary){.set = set,
				  .references = 1,
				  .first_mapping = mapping_record_copy(mapping),
				  .file.root_fd = -1,
				  .is_listed_by_key = true};
	HASH_ADD_KEYPTR(by_key, set->by_key, &binary->first_mapping->key, get_key_size(mapping),
			binary);
	start_opening(binary, mapping, related_pids, earlier);
	return binary;
}
