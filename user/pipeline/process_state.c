#include "pipeline/process_state.h"

struct process_state *process_state_get_or_create(struct live_process *process, struct queue *queue,
						  struct runtime_host *host)
{
	if (process->state)
		return process->state;

	struct process_state *state = NEW(struct process_state);

	state->queue = queue;
	state->memory = (struct remote_memory){.io_worker_pool = host->io_worker_pool,
					       .access = host->process_access,
					       .process = process};
	for (size_t i = 0; i < MAX_RUNTIMES; i++)
		state->runtimes[i] =
			(struct runtime_process){host, process, &state->settings, &state->memory};
	process->state = state;
	return state;
}

static void retire_metadata(struct process_state *state, uint64_t exited_ns)
{
	if (!state->metadata)
		return;
	state->metadata->exited_ns = exited_ns;
	queue_push(state->queue, QUEUED_PROCESS_RETIRED, 0)->process = TAKE(state->metadata);
}

void process_state_retire(struct live_process *process)
{
	struct process_state *state = process->state;

	registry_for_each(runtime, runtime) {
		struct runtime_process *part = &state->runtimes[runtime - runtime_list];

		if (part->state && (*runtime)->detach_process)
			(*runtime)->detach_process(part);
	}
	remote_memory_deinit(&state->memory);
	retire_metadata(state, process->exited_ns);
	free(state);
}

struct process_metadata *process_state_get_metadata(struct process_state *state,
						    const struct live_process *process)
{
	if (state->metadata && state->metadata_revision == process->revision)
		return state->metadata;
	retire_metadata(state, 0);

	struct process_metadata *metadata = NEW(struct process_metadata);

	metadata->numbers = (struct process){process->start_ns, process->pid, process->parent_pid,
					     process->uid};
	memcpy(metadata->name, process->name, COMM_SIZE);
	buffer_append(&metadata->command_line, process->command_line.data,
		      process->command_line.size);
	buffer_append(&metadata->cgroup, process->cgroup.data, process->cgroup.size);
	state->metadata = metadata;
	state->metadata_revision = process->revision;
	return metadata;
}
