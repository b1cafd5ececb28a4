#include "source/bpf/cgroup.h"

#include <fnmatch.h>
#include <fts.h>
#include <mntent.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/scope.h"
#include "base/vector.h"

#define USUAL_MOUNT "/sys/fs/cgroup"

struct cgroup_mount {
	char *directory;
	dev_t device;
	uint32_t hierarchy;
	int preference; /* lower is better */
};

typedef VECTOR(struct cgroup_mount) cgroup_mounts;

static void cgroup_mounts_release(cgroup_mounts *mounts)
{
	vector_for_each(mount, mounts)
		free(mount->directory);
	vector_deinit(mounts);
}

/* A line of /proc/self/cgroup is "ID:CONTROLLERS:PATH", and the mount's options name them too. */
static uint32_t find_v1_hierarchy(const struct mntent *mount)
{
	scoped(stream) FILE *own = fopen("/proc/self/cgroup", "re");
	scoped(memory) char *line = nullptr;
	size_t capacity = 0;
	char controller[128];
	unsigned id;

	while (own && getline(&line, &capacity, own) > 0)
		if (sscanf(line, "%u:%127[^:,]", &id, controller) == 2 &&
		    hasmntopt(mount, controller))
			return id;
	return 0;
}

static int compare_preference(const void *left, const void *right)
{
	return ((const struct cgroup_mount *)left)->preference -
	       ((const struct cgroup_mount *)right)->preference;
}

static cgroup_mounts list_mounts(void)
{
	scoped(stream) FILE *table = fopen("/proc/self/mounts", "re");
	cgroup_mounts mounts = {0};
	struct stat status;

	for (const struct mntent *entry; table && (entry = getmntent(table));) {
		bool is_v2 = strcmp(entry->mnt_type, "cgroup2") == 0;

		if ((!is_v2 && strcmp(entry->mnt_type, "cgroup") != 0) ||
		    stat(entry->mnt_dir, &status))
			continue;

		struct cgroup_mount mount = {alloc_string(entry->mnt_dir), status.st_dev};

		if (!is_v2) {
			mount.hierarchy = find_v1_hierarchy(entry);
			mount.preference =
				hasmntopt(entry, "name=systemd") ? 1 : 2 + (int)mounts.count;
		}
		vector_push(&mounts, mount);
	}
	vector_sort(&mounts, compare_preference);
	return mounts;
}

/* Returns false if base/path is not a cgroup. */
static bool identify_cgroup(const cgroup_mounts *mounts, const char *base, const char *path,
			    struct cgroup_id *out)
{
	scoped(memory) char *directory = alloc_printf("%s/%s", base, path);
	struct stat status;

	if (!realpath(directory, out->directory) || stat(directory, &status) ||
	    !S_ISDIR(status.st_mode))
		return false;
	vector_for_each(mount, mounts) {
		if (mount->device == status.st_dev) {
			out->hierarchy = mount->hierarchy;
			out->id = status.st_ino;
			return true;
		}
	}
	return false;
}

static bool find_by_path(const cgroup_mounts *mounts, const char *path, struct cgroup_id *out)
{
	if (*path == '/' && identify_cgroup(mounts, "", path, out))
		return true;
	vector_for_each(mount, mounts)
		if (identify_cgroup(mounts, mount->directory, path, out))
			return true;
	return identify_cgroup(mounts, USUAL_MOUNT, path, out) ||
	       identify_cgroup(mounts, ".", path, out);
}

static bool find_in_hierarchy(const cgroup_mounts *mounts, uint32_t hierarchy, const char *path,
			      struct cgroup_id *out)
{
	vector_for_each(mount, mounts)
		if (mount->hierarchy == hierarchy &&
		    identify_cgroup(mounts, mount->directory, path, out))
			return true;
	return false;
}

/* Appends ", PATH" to paths for each cgroup named unit. Returns their number. */
static size_t search_unit(const struct cgroup_mount *mount, const char *unit, bool only_in_slices,
			  struct buffer *paths)
{
	FTS *tree = fts_open((char *[]){mount->directory, nullptr},
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, nullptr);
	size_t count = 0;

	for (FTSENT *entry; tree && (entry = fts_read(tree));) {
		if (entry->fts_info != FTS_D || entry->fts_level == FTS_ROOTLEVEL)
			continue;
		if (strcmp(entry->fts_name, unit) == 0) {
			buffer_printf(paths, ", %s", entry->fts_path + strlen(mount->directory));
			count++;
		}
		if (only_in_slices && fnmatch("*.slice", entry->fts_name, 0))
			fts_set(tree, entry, FTS_SKIP);
	}
	if (tree)
		fts_close(tree);
	return count;
}

/* As for systemctl, a system unit takes precedence over those of users and containers. */
static struct error *find_unit(const cgroup_mounts *mounts, const char *unit, struct cgroup_id *out)
{
	vector_for_each(mount, mounts) {
		scoped(buffer) struct buffer paths = {};
		size_t count = search_unit(mount, unit, true, &paths) ?:
				       search_unit(mount, unit, false, &paths);

		if (count > 1)
			return error_create(EINVAL, "%zu cgroups are named %s; choose one of%s",
					    count, unit, buffer_get_string(&paths) + 1);
		if (count &&
		    identify_cgroup(mounts, mount->directory, buffer_get_string(&paths) + 2, out))
			return nullptr;
	}
	return error_create(ENOENT, "there is no cgroup %s; a unit has one only while it is active",
			    unit);
}

static struct error *resolve_name(const cgroup_mounts *mounts, const char *name,
				  struct cgroup_id *out)
{
	const char *path = strstr(name, ":/");

	if (find_by_path(mounts, name, out))
		return nullptr;
	if (fnmatch("+([0-9]):*([!:]):/*", name, FNM_EXTMATCH) == 0 &&
	    find_in_hierarchy(mounts, strtoul(name, nullptr, 10), path + 1, out))
		return nullptr;
	if (fnmatch("*.@(service|scope|slice|socket|mount|swap)", name,
		    FNM_EXTMATCH | FNM_PATHNAME) == 0)
		return find_unit(mounts, name, out);
	return error_create(ENOENT, "there is no cgroup %s; /proc/PID/cgroup shows a process's own",
			    name);
}

/* Fills cgroup->path. Any ancestor below the mount point may be removed and created again. */
static struct error *describe_path(struct cgroup_id *cgroup)
{
	scoped(memory) char *ancestor = alloc_string(cgroup->directory);
	struct cgroup_path *path = &cgroup->path;
	const char *suffix = "";
	struct stat own, status;

	if (stat(cgroup->directory, &own))
		return error_from_errno("cannot read %s", cgroup->directory);
	*path = (struct cgroup_path){.mount_id = cgroup->id};
	for (char *slash; (slash = strrchr(ancestor, '/')); path->depth++) {
		*slash = '\0';
		if (stat(ancestor, &status) || status.st_dev != own.st_dev)
			break;
		path->mount_id = status.st_ino;
		suffix = cgroup->directory + (slash - ancestor);
	}
	path->suffix_size = strlen(suffix) + 1;
	if (path->suffix_size > CGROUP_PATH_SIZE)
		return error_create(ENAMETOOLONG, "expected a path of at most %d bytes, got %zu",
				    CGROUP_PATH_SIZE - 1, strlen(suffix));
	memcpy(path->suffix, suffix, path->suffix_size);
	return nullptr;
}

struct error *cgroup_find(const char *name, struct cgroup_id *out)
{
	scoped(cgroup_mounts) cgroup_mounts mounts = list_mounts();

	if (!*name)
		return error_create(EINVAL, "the cgroup's path is empty");
	if (!mounts.count)
		return error_create(ENOENT,
				    "no cgroup file system is mounted; mount one at " USUAL_MOUNT);
	TRY(resolve_name(&mounts, name, out));
	return describe_path(out);
}

uint64_t cgroup_read_current_id(const struct cgroup_id *cgroup)
{
	struct stat status;

	return stat(cgroup->directory, &status) ? cgroup->id : status.st_ino;
}

uint32_t cgroup_find_main_hierarchy(void)
{
	scoped(cgroup_mounts) cgroup_mounts mounts = list_mounts();

	return mounts.count ? mounts.items[0].hierarchy : 0;
}
