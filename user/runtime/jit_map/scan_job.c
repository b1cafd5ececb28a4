#include "runtime/jit_map/scan_job.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/untrusted.h"

void jit_scan_job_init(struct jit_scan_job *scan, struct jit_target target)
{
	*scan = (struct jit_scan_job){
		.target = target,
		.files[JITDUMP] = {.parse = jitdump_parse, .fd = -1},
		.files[PERF_MAP] = {.parse = perf_map_parse, .fd = -1},
	};
}

static bool is_same_file(int one, int other)
{
	struct stat a;
	struct stat b;

	return !fstat(one, &a) && !fstat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static void find_perf_map(struct jit_scan_job *scan)
{
	struct name_file *file = &scan->files[PERF_MAP];
	char path[32];

	snprintf(path, sizeof(path), "perf-%u.map", scan->target.inner_pid);

	scoped(fd) int handle = jit_target_find_in_tmp(&scan->target, path, S_IFREG);

	scan->found_untrusted_file |= handle < 0 && errno == EPERM;
	if (handle < 0 || is_same_file(handle, file->fd))
		return;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);

	int fd = untrusted_open_proc_link(path);

	if (fd >= 0)
		name_file_adopt(file, fd);
}

static void try_marker(struct jit_scan_job *scan, const struct jitdump_marker *marker)
{
	const struct jit_target *target = &scan->target;
	struct stat status;
	char link[80];

	/* A forked child has its parent's marker too. */
	if (strtoul(basename(marker->path) + strlen("jit-"), nullptr, 10) != target->inner_pid)
		return;
	snprintf(link, sizeof(link), "/proc/self/fd/%d/map_files/%" PRIx64 "-%" PRIx64,
		 target->proc_fd, marker->start, marker->end);

	scoped(fd) int fd = untrusted_open_proc_link(link);

	if (fd < 0)
		fd = untrusted_open(target->root_fd, marker->path);
	if (fd < 0 || fstat(fd, &status))
		return;
	if (jit_target_trusts(target, status.st_uid))
		name_file_adopt(&scan->files[JITDUMP], take_fd(&fd));
	else
		scan->found_untrusted_file = true;
}

void jit_scan_job_run(struct jit_scan_job *scan)
{
	bool is_running = scan->lifetime.last_ns == UINT64_MAX;

	if (!scan->has_target)
		jit_target_open(&scan->target);
	else if (is_running && scan->files[PERF_MAP].fd < 0)
		jit_target_update(&scan->target); /* it may have changed its user */
	scan->has_target = true;
	scan->is_unfinished = false;
	vector_for_each(marker, &scan->markers) {
		if (scan->files[JITDUMP].fd < 0)
			try_marker(scan, marker);
		free(marker->path);
	}
	vector_deinit(&scan->markers);
	find_perf_map(scan);
	for (size_t i = 0; i < NAME_FILE_COUNT; i++) {
		name_file_read(&scan->files[i], scan->lifetime, scan->is_last);
		scan->is_unfinished |= scan->files[i].has_more;
	}
}

void jit_scan_job_deinit(struct jit_scan_job *scan)
{
	if (scan->has_target)
		jit_target_close(&scan->target);
	for (size_t i = 0; i < NAME_FILE_COUNT; i++)
		name_file_release(&scan->files[i]);
}
