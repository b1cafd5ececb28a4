#include "process/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/untrusted.h"
#include "process/copied_code.h"
#include "process/memory.h"

enum { MAX_VDSO_SIZE = 1 << 20, SPARE_DESCRIPTORS = 64 };

/* Overlayfs and Btrfs report different device numbers in stat() and in a mapping. */
static bool has_virtual_device(int fd)
{
	struct statfs file_system;

	return !fstatfs(fd, &file_system) && (file_system.f_type == OVERLAYFS_SUPER_MAGIC ||
					      file_system.f_type == BTRFS_SUPER_MAGIC);
}

bool mapped_file_has_inode(int fd, const struct stat *status, const struct file_key *key)
{
	long generation = 0;

	/* Overlayfs may put its layer in the high bits. */
	if (has_virtual_device(fd))
		return (uint32_t)status->st_ino == (uint32_t)key->inode;
	if (key->generation && !ioctl(fd, FS_IOC_GETVERSION, &generation) &&
	    (uint32_t)generation != key->generation)
		return false;
	return status->st_ino == key->inode && status->st_dev == key->device;
}

/* The kernel denies writes to a running executable. */
static bool is_running_program(const struct stat *status, uint32_t tid)
{
	struct stat program;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/exe", tid);
	return !stat(path, &program) && program.st_ino == status->st_ino &&
	       program.st_dev == status->st_dev;
}

/* File timestamps come from a coarse clock that lags by slightly more than one tick. */
static uint64_t get_timestamp_lag_ns(void)
{
	struct timespec tick;

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return 2 * timespec_to_ns(tick);
}

/*
 * Returns the time from which a file without a build id has had its current content, or 0 if that
 * precedes `mapping`. A write changes the ctime, and the mtime unless the writer resets it.
 * Deletion changes only the ctime.
 */
static uint64_t get_valid_from_ns(const struct stat *status, const struct mapping_record *mapping)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	uint64_t boot = now - clock_get_time_ns();
	uint64_t changed_ns = timespec_to_ns(status->st_nlink ? status->st_ctim : status->st_mtim);

	/* A future timestamp comes from another clock, and is ignored. */
	if (changed_ns > now)
		return 0;
	changed_ns += get_timestamp_lag_ns();
	if (changed_ns <= boot + mapping->header.time_ns ||
	    (!mapping->is_backdated && is_running_program(status, mapping->tid)))
		return 0;
	return changed_ns - boot;
}

/*
 * A file that was written just before it was mapped could be written again and keep its times.
 * Waits until any further write would show, which takes at most get_timestamp_lag_ns().
 */
static void wait_for_stable_timestamps(const struct stat *status,
				       const struct mapping_record *mapping)
{
	uint64_t stable_ns = get_valid_from_ns(status, mapping);
	uint64_t now = clock_get_time_ns();

	if (stable_ns > now) {
		struct timespec delay = timespec_from_ns(stable_ns - now + NS_PER_US);

		nanosleep(&delay, nullptr);
	}
}

static bool has_mapped_content(const struct elf_file *elf, const struct mapping_record *mapping,
			       uint64_t *valid_from_ns)
{
	const struct file_key *key = &mapping->key;

	if (key->build_id.size)
		return build_id_equal(&elf->build_id, &key->build_id) &&
		       (!key->code_size || key->code_size == elf_file_get_code_size(elf));
	*valid_from_ns = get_valid_from_ns(&elf->status, mapping);
	/* Within the timestamp lag, another write could leave the timestamps unchanged. */
	return *valid_from_ns <=
	       MIN(mapping->header.time_ns + get_timestamp_lag_ns(), clock_get_time_ns());
}

/*
 * Descriptors are allocated in ascending order. The highest are reserved for the recording, and the
 * next highest for files that samples need (`is_needed`).
 */
static bool exceeds_descriptor_limit(int fd, bool is_needed)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);

	rlim_t usable = files.rlim_cur - MIN(SPARE_DESCRIPTORS, files.rlim_cur / 8);

	return (rlim_t)fd >= (is_needed ? usable : usable - usable / 4);
}

static bool is_limit_error(const struct error *err)
{
	return err->code == EFBIG || err->code == ENOMEM;
}

/* Takes ownership of `opened`, which may be -1 from a failed open. */
static struct error *open_if_matching(int opened, const struct mapping_record *mapping,
				      struct mapped_file *out)
{
	const struct file_key *key = &mapping->key;
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(fd) int fd = opened;
	uint64_t valid_from_ns = 0;
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_create(errno == ENOEXEC ? ESTALE : errno, "%s", strerror(errno));
	if (exceeds_descriptor_limit(fd, mapping->is_needed))
		return error_create(EMFILE, "too many files are open; raise `ulimit -Hn`");
	if (!key->build_id.size && !mapped_file_has_inode(fd, &status, key))
		return error_create(ESTALE,
				    "the file has been replaced: expected device %" PRIu64
				    " inode %" PRIu64
				    ", got device %lu inode %lu, or a reused inode",
				    key->device, key->inode, status.st_dev, status.st_ino);
	if (!key->build_id.size)
		wait_for_stable_timestamps(&status, mapping);

	struct error *err = elf_file_open(take_fd(&fd), &elf);
	/* A non-ELF file provides no names, so a JIT may keep writing to its code file. */
	bool is_mismatch = err ? !is_limit_error(err) && (key->build_id.size || !status.st_size) :
				 !has_mapped_content(elf, mapping, &valid_from_ns);

	if (is_mismatch) {
		error_destroy(err);
		return error_create(
			ESTALE,
			"the file has been replaced: its content differs from the mapping's");
	}
	out->elf = TAKE(elf);
	out->valid_from_ns = valid_from_ns;
	out->ctime_ns = timespec_to_ns(status.st_ctim);
	return err;
}

/* Returns the root of `tid`: AT_FDCWD if it is the profiler's root, or -1 if `tid` has exited. */
static int open_process_root(uint32_t tid)
{
	const unsigned mask = STATX_INO | STATX_MNT_ID;
	struct statx target_root;
	struct statx own_root;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/root", tid);

	scoped(fd) int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root >= 0 && !statx(root, "", AT_EMPTY_PATH, mask, &target_root) &&
	    !statx(AT_FDCWD, "/", 0, mask, &own_root) &&
	    target_root.stx_mnt_id == own_root.stx_mnt_id &&
	    target_root.stx_ino == own_root.stx_ino)
		return AT_FDCWD;
	return take_fd(&root);
}

static bool is_final_result(const struct error *err)
{
	return !err || err->code == ENOEXEC;
}

/* Takes ownership of `root`, and replaces `*err`. Returns true if the search is finished. */
static bool try_root(int root, const struct mapping_record *mapping, struct mapped_file *out,
		     struct error **err)
{
	scoped(fd) int owned = root;

	if (root == -1)
		return false;
	error_destroy(*err);
	*err = open_if_matching(untrusted_open(root, mapping->path), mapping, out);
	if (!*err && root != AT_FDCWD)
		out->root_fd = take_fd(&owned);
	return is_final_result(*err);
}

/* All 64-bit processes have the same vDSO, so the profiler's is copied: no target can modify it. */
static struct error *copy_vdso(const struct mapping_record *mapping, struct elf_file **out)
{
	bool is_32_bit = mapping->start <= UINT32_MAX;
	size_t size = MIN(mapping->end - mapping->start, MAX_VDSO_SIZE);
	scoped(buffer) struct buffer image = {0};

	if (!process_memory_read(is_32_bit ? mapping->tid : (uint32_t)getpid(),
				 is_32_bit ? mapping->start : getauxval(AT_SYSINFO_EHDR),
				 buffer_extend(&image, size), size))
		return error_from_errno("cannot read the vDSO at %#" PRIx64, mapping->start);
	return elf_file_open_image(&image, out);
}

static struct error *open_through_mapping(uint32_t tid, const struct mapping_record *mapping,
					  struct mapped_file *out)
{
	char link[80];

	snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
		 mapping->end);
	TRY(open_if_matching(untrusted_open_proc_link(link), mapping, out));

	int root = open_process_root(tid);

	out->root_fd = MAX(root, -1);
	return nullptr;
}

static struct error *search_file(const struct file_search *search, struct mapped_file *out)
{
	const struct mapping_record *mapping = search->mapping;

	if (strcmp(mapping->path, VDSO_NAME) == 0)
		return copy_vdso(mapping, &out->elf);

	struct error *err = open_through_mapping(mapping->tid, mapping, out);

	/* The thread that created the mapping may have exited. */
	if (!is_final_result(err) && mapping->tid != mapping->header.pid) {
		error_destroy(err);
		err = open_through_mapping(mapping->header.pid, mapping, out);
	}
	if (is_final_result(err) || err->code == EMFILE)
		return err;
	for (size_t i = 0; i < MAX_RELATED_PIDS && search->related_pids[i]; i++)
		if (try_root(open_process_root(search->related_pids[i]), mapping, out, &err))
			return err;
	for (size_t i = 0; i < MAX_SPARE_ROOTS; i++)
		if (try_root(fcntl(search->spare_roots[i], F_DUPFD_CLOEXEC, 0), mapping, out, &err))
			return err;
	if (try_root(AT_FDCWD, mapping, out, &err) || search->earlier_fd < 0)
		return err;
	/* The file's container may have been removed, with every path to the file. */
	error_destroy(err);
	return open_if_matching(fcntl(search->earlier_fd, F_DUPFD_CLOEXEC, 0), mapping, out);
}

/* A copy has no entry in map_files, but a deleted program is still reachable as exe. */
static struct error *open_copied_file(const struct file_search *search, struct mapped_file *out)
{
	const struct mapping_record *mapping = search->mapping;
	struct error *err = search_file(search, out);

	if (err) {
		scoped(memory) char *link = alloc_printf("/proc/%u/exe", mapping->header.pid);

		error_destroy(err);
		err = open_if_matching(untrusted_open_proc_link(link), mapping, out);
	}
	if (!err && copied_code_matches_file(out->elf, mapping))
		return nullptr;
	error_destroy(err);
	mapped_file_deinit(out);
	return error_create(ENOEXEC,
			    "the anonymous code at %#" PRIx64 " is not a verified copy of the file",
			    mapping->start);
}

struct error *mapped_file_open(const struct file_search *search, struct mapped_file *out)
{
	*out = (struct mapped_file){.root_fd = -1};
	return search->mapping->key.copy_address ? open_copied_file(search, out) :
						   search_file(search, out);
}

uint64_t mapped_file_get_unchanged_until(const struct elf_file *elf, uint64_t ctime_ns)
{
	uint64_t now = clock_get_time_ns();
	struct statx status;

	/* DONT_SYNC: a network or FUSE file system answers from its cache. */
	if (statx(elf->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_CTIME, &status))
		return 0;

	uint64_t changed_ns = status.stx_ctime.tv_sec * NS_PER_SECOND + status.stx_ctime.tv_nsec;

	if (changed_ns == ctime_ns)
		return now;

	/* A future timestamp comes from another clock. `age_ns` then wraps, and the result is 0. */
	uint64_t age_ns = clock_read(CLOCK_REALTIME) - changed_ns;

	return now - MIN(age_ns, now);
}

void mapped_file_deinit(struct mapped_file *file)
{
	elf_file_destroy(TAKE(file->elf));
	fd_release(&file->root_fd);
	file->root_fd = -1;
}
