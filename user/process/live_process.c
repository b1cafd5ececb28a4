#include "process/live_process.h"

struct live_process *live_process_hold(struct live_process *process)
{
	process->references++;
	return process;
}

void live_process_drop(struct live_process *process)
{
	if (--process->references)
		return;
	if (process->state)
		process->retire(process);
	address_space_drop(process->space);
	buffer_release(&process->command_line);
	buffer_release(&process->cgroup);
	free(process);
}

void live_process_set_command_line(struct live_process *process, const char *arguments, size_t size)
{
	while (size && !arguments[size - 1])
		size--;
	process->command_line.size = 0;
	buffer_append(&process->command_line, arguments, size);
	process->revision++;
}

void live_process_update_metadata(struct live_process *process, const struct process_record *record)
{
	const char *names = record->cgroup_names;

	process->tid = record->tid;
	process->parent_pid = record->parent_pid;
	process->uid = record->uid;
	process->exec_id = record->exec_id;
	process->pid_start_ns = record->start_ns;
	process->revision++;
	memcpy(process->name, record->comm, COMM_SIZE - 1);
	process->cgroup.size = 0;
	for (size_t end = record->cgroup_names_size; end;) {
		const char *before = memrchr(names, '\0', end - 1);
		const char *name = before ? before + 1 : names;

		buffer_append_char(&process->cgroup, '/');
		buffer_append_string(&process->cgroup, name);
		end = name - names;
	}
	if (!process->cgroup.size)
		buffer_append_char(&process->cgroup, '/');
}
