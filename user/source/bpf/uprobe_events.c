#include "source/bpf/uprobe_events.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>

#include "source/bpf/tracefs.h"

/* A group is named GROUP_PREFIX and a random number. */
#define GROUP_PREFIX "unspool_"

__attribute__((format(printf, 2, 3))) static bool write_command(const struct uprobe_events *events,
								const char *format, ...)
{
	scoped(buffer) struct buffer command = {};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&command, format, arguments);
	va_end(arguments);
	return write(events->definitions_fd, command.data, command.size) >= 0;
}

/*
 * Each unspool locks one byte of uprobe_events, at its group's number. The kernel releases the lock
 * at exit, so an unlocked group is stale, whichever pid namespace its owner was in.
 */
static struct flock make_group_lock(uint32_t number)
{
	return (struct flock){.l_type = F_WRLCK, .l_start = number, .l_len = 1};
}

static void remove_stale_definitions(const struct uprobe_events *events)
{
	int fd = openat(events->tracefs_fd, "uprobe_events", O_RDONLY | O_CLOEXEC);
	scoped(stream) FILE *listing = fd >= 0 ? fdopen(fd, "r") : nullptr;
	scoped(memory) char *text = nullptr;

	if (!listing || getdelim(&text, &(size_t){0}, '\0', listing) < 0)
		return;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		char *group = strstr(line, ":" GROUP_PREFIX);

		if (group != line + 1)
			continue;

		struct flock lock =
			make_group_lock(strtoul(group + sizeof(GROUP_PREFIX), nullptr, 10));

		if (fcntl(events->definitions_fd, F_OFD_GETLK, &lock) == 0 &&
		    lock.l_type == F_UNLCK)
			write_command(events, "-%.*s\n", (int)strcspn(group, " "), group);
	}
}

struct error *uprobe_events_init(struct uprobe_events *events)
{
	*events = (struct uprobe_events){.tracefs_fd = -1, .definitions_fd = -1};
	TRY(tracefs_open(&events->tracefs_fd));
	/* O_TRUNC would remove everybody's definitions. */
	events->definitions_fd =
		openat(events->tracefs_fd, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (events->definitions_fd < 0 && errno == ENOENT)
		return error_create(ENOTSUP,
				    "probes need a kernel built with CONFIG_UPROBE_EVENTS");
	if (events->definitions_fd < 0)
		return error_from_errno("cannot open uprobe_events in tracefs");
	remove_stale_definitions(events);

	uint32_t number = arc4random();
	struct flock lock = make_group_lock(number);

	snprintf(events->group, sizeof(events->group), GROUP_PREFIX "%" PRIu32, number);
	if (fcntl(events->definitions_fd, F_OFD_SETLK, &lock))
		return error_from_errno("cannot lock uprobe_events in tracefs");
	return nullptr;
}

void uprobe_events_deinit(struct uprobe_events *events)
{
	for (size_t i = 0; i < events->list.count; i++) {
		fd_release(&events->list.items[i].link_fd);
		write_command(events, "-:%s/site%zu\n", events->group, i);
	}
	vector_deinit(&events->list);
	fd_release(&events->definitions_fd);
	fd_release(&events->tracefs_fd);
}

/* Returns 0 if `address` has no data in the file. */
static uint64_t get_file_offset(const struct elf_file *elf, uint64_t address)
{
	const Elf64_Phdr *segment = address ? elf_file_find_segment_at(elf, address) : nullptr;

	return segment ? address - segment->p_vaddr + segment->p_offset : 0;
}

static struct error *define_sites(const struct uprobe_events *events, const char *name, char type,
				  const struct elf_file *elf, const probe_sites *sites)
{
	vector_for_each(site, sites) {
		const Elf64_Phdr *segment = elf_file_find_segment_at(elf, site->address);

		if (!segment || !elf_segment_is_executable(segment))
			return error_create(ENOEXEC,
					    "address 0x%" PRIx64 " is not in executable code",
					    site->address);
		if (!write_command(events, "%c:%s /proc/self/fd/%d:0x%" PRIx64 "(0x%" PRIx64 ")\n",
				   type, name, elf->fd, get_file_offset(elf, site->address),
				   get_file_offset(elf, site->semaphore_address)) &&
		    errno != EEXIST)
			return error_from_errno("cannot define a uprobe at 0x%" PRIx64,
						site->address);
	}
	return nullptr;
}

struct error *uprobe_events_define(struct uprobe_events *events,
				   const struct probe_request *request, const struct elf_file *elf,
				   const probe_sites *sites, union probe_cookie cookie)
{
	scoped(memory) char *name = alloc_printf("%s/site%zu", events->group, events->list.count);
	struct uprobe_event event = {
		.program_fd = request->program_fd, .cookie = cookie, .link_fd = -1};
	struct error *err =
		define_sites(events, name, request->kind == PROBE_URETPROBE ? 'r' : 'p', elf, sites) ?:
			tracefs_read_event_id(events->tracefs_fd, name, &event.id);

	if (err)
		write_command(events, "-:%s\n", name);
	else
		vector_push(&events->list, event);
	return err;
}

/* The kernel refuses to add a site to an event that has one at the same inode and offset. */
bool uprobe_events_is_same_inode(const struct uprobe_events *events, int first_fd, int second_fd)
{
	bool is_same =
		write_command(events, "p:%s/test /proc/self/fd/%d:0\n", events->group, first_fd) &&
		!write_command(events, "p:%s/test /proc/self/fd/%d:0\n", events->group,
			       second_fd) &&
		errno == EEXIST;

	write_command(events, "-:%s/test\n", events->group);
	return is_same;
}

struct error *uprobe_event_open(struct uprobe_event *event, pid_t tid, bool is_inherited, int *out)
{
	/* A disabled event still has breakpoints and runs the program, and is never scheduled. */
	struct perf_event_attr attributes = {.type = PERF_TYPE_TRACEPOINT,
					     .size = sizeof(attributes),
					     .config = event->id,
					     .disabled = 1,
					     .inherit = is_inherited};
	scoped(fd) int fd = (int)syscall(SYS_perf_event_open, &attributes, tid,
					 tid < 0 ? sched_getcpu() : -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return error_from_errno("cannot enable a uprobe in thread %d", tid);
	/* The program belongs to the tracepoint, so one link serves all of its perf events. */
	if (event->link_fd < 0) {
		LIBBPF_OPTS(bpf_link_create_opts, options,
			    .perf_event.bpf_cookie = event->cookie.value);

		event->link_fd = bpf_link_create(event->program_fd, fd, BPF_PERF_EVENT, &options);
		if (event->link_fd < 0)
			return error_from_errno("cannot attach a BPF program to a uprobe");
	}
	*out = take_fd(&fd);
	return nullptr;
}
