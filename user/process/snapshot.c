#include "process/snapshot.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "process/copied_code.h"

enum { MAX_TRIES = 16 };

static FILE *open_proc_file(uint32_t tid, const char *name)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
	return fopen(path, "re");
}

static struct mapping_record *parse_mapping(const struct mapping_record *prototype,
					    const char *line)
{
	struct mapping_record parsed = *prototype;
	unsigned major;
	unsigned minor;
	int path_offset = 0;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &parsed.start, &parsed.end, &parsed.file_offset, &major, &minor,
		   &parsed.key.inode, &path_offset) != 6)
		return nullptr;

	const char *path = line + path_offset;
	size_t length = strcspn(path, "\n");

	/* Directory nesting is unbounded. The file is opened through its mapping in any case. */
	if (length >= PATH_MAX) {
		const char *end = path + length;

		path = memchr(end - (PATH_MAX - 1), '/', PATH_MAX - 1) ?: end;
		length = end - path;
	}

	struct mapping_record *mapping = alloc_zeroed(1, sizeof(*mapping) + length + 1);

	parsed.key.device = makedev(major, minor);
	parsed.was_running = true;
	*mapping = parsed;
	memcpy(mapping->path, path, length);
	mapping_record_normalize(mapping);
	return mapping;
}

struct mapping_record *snapshot_parse_line(const struct mapping_record *prototype, const char *line)
{
	const char *permissions = strchr(line, ' ');

	if (!permissions || strnlen(permissions, 4) < 4 || permissions[3] != 'x')
		return nullptr;
	return parse_mapping(prototype, line);
}

static void append_part(struct snapshot *out, const struct mapping_record *anonymous,
			uint64_t start, uint64_t end)
{
	if (start == end)
		return;

	struct mapping_record *part = mapping_record_copy(anonymous);

	part->start = start;
	part->end = end;
	vector_push(&out->mappings, part);
}

/*
 * The last mapping of `out` is anonymous, and `line` is the next with a path. Copied text is
 * followed by a later segment of its file, whereas a JIT's code is followed by a file's start.
 */
static void identify_copied_code(const struct mapping_record *prototype, const char *line,
				 struct snapshot *out)
{
	scoped(memory) struct mapping_record *next = parse_mapping(prototype, line);

	if (!next || !next->file_offset || !mapping_record_has_file(next))
		return;

	struct mapping_record *copy =
		copied_code_find(out->mappings.items[out->mappings.count - 1], next);

	if (!copy)
		return;

	scoped(memory) struct mapping_record *anonymous =
		out->mappings.items[--out->mappings.count];

	append_part(out, anonymous, anonymous->start, copy->start);
	vector_push(&out->mappings, copy);
	append_part(out, anonymous, copy->end, anonymous->end);
}

static void read_thread_maps(const struct mapping_record *prototype, bool with_command_line,
			     struct snapshot *out)
{
	scoped(stream) FILE *maps = open_proc_file(prototype->tid, "maps");
	scoped(stream) FILE *arguments =
		with_command_line ? open_proc_file(prototype->tid, "cmdline") : nullptr;
	scoped(memory) char *line = nullptr;
	size_t capacity = 0;
	bool follows_anonymous_code = false;

	while (maps && getline(&line, &capacity, maps) > 0) {
		struct mapping_record *mapping = snapshot_parse_line(prototype, line);

		out->line_count++;
		if (follows_anonymous_code && strchr(line, '/')) {
			identify_copied_code(prototype, line, out);
			follows_anonymous_code = false;
		}
		if (mapping) {
			vector_push(&out->mappings, mapping);
			follows_anonymous_code = !mapping_record_has_file(mapping);
		}
	}
	/* The thread exited during the read. A partial snapshot would never be retried. */
	if (maps && ferror(maps))
		snapshot_deinit(out);
	else if (arguments && out->mappings.count)
		out->command_line.size =
			fread(buffer_reserve(&out->command_line, MAX_COMMAND_LINE_SIZE), 1,
			      MAX_COMMAND_LINE_SIZE, arguments);
}

/* Returns 0 if `pid` has only its main thread. */
static uint32_t find_newest_thread(uint32_t pid)
{
	scoped(memory) char *path = alloc_printf("/proc/%u/task", pid);
	DIR *threads = opendir(path);
	uint32_t tid = 0;

	if (!threads)
		return 0;
	for (const struct dirent *entry; (entry = readdir(threads));)
		tid = strtoul(entry->d_name, nullptr, 10);
	closedir(threads);
	return tid == pid ? 0 : tid;
}

void snapshot_read(const struct mapping_record *prototype, bool with_command_line,
		   struct snapshot *out)
{
	struct mapping_record attempt = *prototype;

	/* An exited thread shows no mappings, and the main thread may also have exited. */
	for (int tries = 0; tries < MAX_TRIES && !out->mappings.count; tries++) {
		if (tries)
			attempt.tid =
				find_newest_thread(prototype->header.pid) ?: prototype->header.pid;
		read_thread_maps(&attempt, with_command_line, out);
		if (tries && attempt.tid == prototype->header.pid)
			break;
	}
	out->finished_ns = clock_get_time_ns();
}

void snapshot_deinit(struct snapshot *snapshot)
{
	vector_for_each(mapping, &snapshot->mappings)
		free(*mapping);
	vector_deinit(&snapshot->mappings);
	buffer_release(&snapshot->command_line);
}
