#include "analysis/catalog.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"

/* A file server's clock may lag behind the recording machine's. */
#define CLOCK_SLACK_NS (60 * NS_PER_SECOND)

static void add_file(struct catalog *catalog, const char *path, const struct stat *status,
		     bool is_in_directory)
{
	vector_push(&catalog->entries, (struct catalog_entry){
					       .path = alloc_string(path),
					       .position = catalog->entries.count,
					       .is_in_directory = is_in_directory,
					       .is_regular = S_ISREG(status->st_mode),
					       .is_selected = true,
					       .modified_ns = timespec_to_ns(status->st_mtim),
				       });
}

static int is_trace_name(const struct dirent *entry)
{
	return fnmatch("*.@(pftrace|perfetto-trace)?(.gz)", entry->d_name,
		       FNM_PERIOD | FNM_EXTMATCH) == 0 ||
	       fnmatch("?(.)unspool-*.partial", entry->d_name, FNM_EXTMATCH) == 0;
}

/* "data" is the header of a directory that perf wrote, which gets its own message. */
static int is_import_name(const struct dirent *entry)
{
	return fnmatch("@(data|*.@(pb.gz|pprof|folded|collapsed|data))", entry->d_name,
		       FNM_PERIOD | FNM_EXTMATCH) == 0;
}

/* Adds the regular files in `directory` that pass `filter`. */
[[nodiscard]] static struct error *add_matching_files(struct catalog *catalog,
						      const char *directory,
						      int (*filter)(const struct dirent *))
{
	scoped(memory) struct dirent **names = nullptr;
	int count = scandir(directory, &names, filter, alphasort);
	bool has_slash = directory[strlen(directory) - 1] == '/';

	if (count < 0)
		return error_from_errno("cannot list %s", directory);
	for (int i = 0; i < count; i++) {
		scoped(memory) char *path =
			alloc_printf("%s%s%s", directory, has_slash ? "" : "/", names[i]->d_name);
		struct stat status;

		if (!stat(path, &status) && S_ISREG(status.st_mode))
			add_file(catalog, path, &status, true);
		free(names[i]);
	}
	return nullptr;
}

static struct error *add_directory(struct catalog *catalog, const char *directory)
{
	size_t previous_count = catalog->entries.count;

	TRY(add_matching_files(catalog, directory, is_trace_name));
	/* Beside traces, the other files are probably their exports. */
	if (catalog->entries.count == previous_count)
		TRY(add_matching_files(catalog, directory, is_import_name));
	if (catalog->entries.count == previous_count)
		return error_create(
			ENOENT,
			"there is no .pftrace file in directory %s, nor a profile in another format",
			directory);
	return nullptr;
}

struct error *catalog_add(struct catalog *catalog, const char *path)
{
	struct stat status = {0};

	if (strcmp(path, "-") != 0 && stat(path, &status))
		return error_from_errno("cannot open %s", path);
	if (S_ISDIR(status.st_mode))
		return add_directory(catalog, path);
	add_file(catalog, path, &status, false);
	return nullptr;
}

struct period_probe {
	struct sink sink;
	struct period period;
	uint64_t start_ns; /* in the recording's clock domain */
};

static struct error *accept_probe_event(struct sink *sink, const struct event *event)
{
	struct period_probe *probe = container_of(sink, struct period_probe, sink);

	if (event->kind == EVENT_BEGIN) {
		probe->period.from_ns = event->begin->start_realtime_ns;
		probe->start_ns = event->begin->start_ns;
	} else if (event->kind == EVENT_SAMPLE && event->sample.time_ns > probe->start_ns) {
		/* A corrupt file has no EVENT_END. */
		probe->period.to_ns =
			probe->period.from_ns + (event->sample.time_ns - probe->start_ns);
	} else if (event->kind == EVENT_END) {
		probe->period.to_ns = probe->period.from_ns + (event->end_ns - probe->start_ns);
	}
	return nullptr;
}

/* Reads the entire file, since only its last event gives the end. */
static struct error *read_period(const char *path, const struct input_options *options,
				 struct period *out)
{
	scoped(profile) struct profile *profile = profile_create();
	struct period_probe probe = {{.accept = accept_probe_event, .streams = true}};
	struct error *err = input_read_path(path, options, profile, &probe.sink);

	*out = probe.period;
	/* Corruption after the header is reported when the samples are read. */
	if (err && !(err->code == EBADMSG && probe.period.from_ns))
		return err;
	error_destroy(err);
	return nullptr;
}

static struct error *read_start_time(const char *path, const struct input_options *options,
				     uint64_t *start_ns)
{
	scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct recording *header;

	if (fd < 0)
		return error_from_errno("cannot open %s", path);
	TRY(input_read_header(fd, path, options, &header));
	*start_ns = header->start_realtime_ns;
	recording_destroy(header);
	return nullptr;
}

/*
 * Sets each entry's start_ns. An unreadable file in a directory is skipped with a warning, unless
 * no file is readable.
 */
static struct error *read_start_times(struct catalog *catalog)
{
	size_t readable_count = 0;

	vector_for_each(entry, &catalog->entries) {
		struct error *err =
			entry->is_regular ?
				read_start_time(entry->path, &catalog->options, &entry->start_ns) :
				nullptr;
		bool is_last_candidate =
			!readable_count && entry->position + 1 == catalog->entries.count;

		if (err && (!entry->is_in_directory || is_last_candidate))
			return err;
		if (err)
			log_message("warning: %s; skipping this file", err->message);
		entry->is_selected = !err;
		readable_count += !err;
		error_destroy(err);
	}
	return nullptr;
}

static int compare_entries(const void *left_item, const void *right_item)
{
	const struct catalog_entry *left = left_item;
	const struct catalog_entry *right = right_item;

	return COMPARE(left->start_ns, right->start_ns) ?: COMPARE(left->position, right->position);
}

static bool is_outside_period(const struct catalog_entry *entry, struct period period)
{
	bool ends_before = entry->modified_ns >= entry->start_ns &&
			   entry->modified_ns + CLOCK_SLACK_NS < period.from_ns;

	return entry->start_ns && (entry->start_ns >= period.to_ns || ends_before);
}

struct error *catalog_select(struct catalog *catalog, struct time_spec from, struct time_spec to,
			     struct period *recorded)
{
	const struct catalog_entry *last = &catalog->entries.items[catalog->entries.count - 1];

	*recorded = (struct period){0};
	catalog->options.needs_timestamps =
		from.kind != TIME_SPEC_NONE || to.kind != TIME_SPEC_NONE;
	if (catalog->entries.count == 1 && !catalog->options.needs_timestamps)
		return nullptr;
	TRY(read_start_times(catalog));
	vector_sort(&catalog->entries, compare_entries);

	bool is_end_relative = from.kind == TIME_SPEC_BEFORE_END || to.kind == TIME_SPEC_BEFORE_END;

	if (!last->start_ns && is_end_relative)
		return error_create(
			EINVAL, "a time before the end needs a regular file, but '%s' is a stream",
			last->path);
	if (!last->start_ns)
		return nullptr;
	if (is_end_relative || from.kind == TIME_SPEC_CLOCK || to.kind == TIME_SPEC_CLOCK)
		TRY(read_period(last->path, &catalog->options, recorded));
	recorded->to_ns = MAX(recorded->to_ns, last->start_ns);
	recorded->from_ns = last->start_ns;
	vector_for_each(entry, &catalog->entries)
		if (entry->start_ns)
			recorded->from_ns = MIN(recorded->from_ns, entry->start_ns);
	/* If both are times of day meant as offsets, the empty selection is reported instead. */
	if (from.kind != to.kind)
		TRY(time_spec_check_ambiguity(from.kind == TIME_SPEC_CLOCK ? from : to, *recorded));

	struct period requested = time_spec_resolve_period(from, to, *recorded);

	vector_for_each(entry, &catalog->entries)
		entry->is_selected &= !is_outside_period(entry, requested);
	return nullptr;
}

void catalog_follow_rename(struct catalog_entry *entry)
{
	const char *name = basename(entry->path);

	if (fnmatch(".unspool-*.partial", name, 0) != 0 || access(entry->path, F_OK) == 0)
		return;

	char *path = alloc_printf("%.*s%.*s.pftrace", (int)(name - entry->path), entry->path,
				  (int)(strrchr(name, '.') - name - 1), name + 1);

	free(entry->path);
	entry->path = path;
}

void catalog_release(struct catalog *catalog)
{
	vector_for_each(entry, &catalog->entries)
		free(entry->path);
	vector_deinit(&catalog->entries);
}
