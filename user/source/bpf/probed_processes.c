#include "source/bpf/probed_processes.h"

#include <dirent.h>

#include "base/hash.h"

/* Closing an event also ends its inherited copies, so these stay open while a descendant runs. */
struct process_tree {
	size_t process_count;
	fd_list inherited_fds;
};

struct probed_process {
	uint32_t pid;
	uint32_t tid;
	struct process_tree *tree;
	fd_list fds;
	UT_hash_handle hh;
};

static void close_fds(fd_list *fds)
{
	vector_for_each(fd, fds)
		close(*fd);
	vector_deinit(fds);
}

static struct probed_process *find_process(const struct probed_processes *processes, uint32_t pid)
{
	struct probed_process *process;

	HASH_FIND(hh, processes->by_pid, &pid, sizeof(pid), process);
	return process;
}

static struct error *open_events(struct uprobe_events *events, size_t first_index, pid_t tid,
				 bool is_inherited, fd_list *out)
{
	for (size_t i = first_index; i < events->list.count; i++) {
		int fd;
		struct error *err =
			uprobe_event_open(&events->list.items[i], tid, is_inherited, &fd);

		if (err && err->code == ESRCH) {
			error_destroy(err);
			break;
		}
		TRY(err);
		vector_push(out, fd);
	}
	return nullptr;
}

/* False if only some threads of `pid` are targets: their children are not. */
static bool are_descendants_targets(const struct targets *targets, uint32_t pid)
{
	bool has_thread_target = false;

	vector_for_each(task, &targets->tasks) {
		if (task->pid == (pid_t)pid && !task->tid)
			return true;
		has_thread_target |= task->pid == (pid_t)pid;
	}
	return !has_thread_target;
}

static struct error *open_inherited_events(struct probed_processes *processes,
					   struct probed_process *process, size_t first_index)
{
	scoped(memory) char *path = alloc_printf("/proc/%u/task", process->pid);
	DIR *threads =
		are_descendants_targets(processes->targets, process->pid) ? opendir(path) : nullptr;
	struct error *err = nullptr;

	if (!threads)
		return nullptr;
	for (const struct dirent *entry; !err && (entry = readdir(threads));) {
		pid_t tid = (pid_t)strtol(entry->d_name, nullptr, 10);

		if (tid)
			err = open_events(processes->events, first_index, tid, true,
					  &process->tree->inherited_fds);
	}
	closedir(threads);
	return err;
}

struct error *probed_processes_add(struct probed_processes *processes, uint32_t pid, uint32_t tid,
				   uint32_t parent_pid)
{
	if (find_process(processes, pid))
		return nullptr;

	const struct probed_process *parent = find_process(processes, parent_pid);
	struct probed_process *process = NEW(struct probed_process);

	*process = (struct probed_process){
		.pid = pid, .tid = tid, .tree = parent ? parent->tree : NEW(struct process_tree)};
	process->tree->process_count++;
	HASH_ADD(hh, processes->by_pid, pid, sizeof(pid), process);
	if (processes->targets->all)
		return nullptr;
	TRY(open_events(processes->events, 0, (pid_t)tid, false, &process->fds));
	return parent ? nullptr : open_inherited_events(processes, process, 0);
}

void probed_processes_remove(struct probed_processes *processes, uint32_t pid)
{
	struct probed_process *process = find_process(processes, pid);

	if (!process)
		return;
	HASH_DEL(processes->by_pid, process);
	close_fds(&process->fds);
	if (!--process->tree->process_count) {
		close_fds(&process->tree->inherited_fds);
		free(process->tree);
	}
	free(process);
}

bool probed_processes_contain(const struct probed_processes *processes, uint32_t pid)
{
	return find_process(processes, pid);
}

struct error *probed_processes_enable_new_events(struct probed_processes *processes)
{
	size_t first_index = processes->enabled_event_count;

	processes->enabled_event_count = processes->events->list.count;
	if (first_index == processes->enabled_event_count)
		return nullptr;
	if (processes->targets->all)
		return open_events(processes->events, first_index, -1, false,
				   &processes->system_wide_fds);
	for (struct probed_process *process = processes->by_pid; process;
	     process = process->hh.next) {
		TRY(open_events(processes->events, first_index, (pid_t)process->tid, false,
				&process->fds));
		TRY(open_inherited_events(processes, process, first_index));
	}
	return nullptr;
}

void probed_processes_deinit(struct probed_processes *processes)
{
	while (processes->by_pid)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): HASH_DEL replaces by_pid */
		probed_processes_remove(processes, processes->by_pid->pid);
	close_fds(&processes->system_wide_fds);
}
