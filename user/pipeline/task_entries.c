#include "pipeline/task_entries.h"

#include "pipeline/process_state.h"
#include "pipeline/raw_sample.h"

static void push_tasks(struct queue *queue, const struct suspended_tasks *suspended,
		       struct queued_sample thread_entry)
{
	const struct unwound_frame *frames = suspended->frames.items;

	vector_for_each(task, &suspended->tasks) {
		size_t frames_size = task->frame_count * sizeof(*frames);
		struct queued *entry = queue_push(queue, QUEUED_SAMPLE, frames_size);

		entry->sample = (struct queued_sample){
			.sample = {.time_ns = thread_entry.sample.time_ns,
				   .weight = task->weight,
				   .cpu = CPU_UNKNOWN,
				   .type = SAMPLE_TYPE_AWAIT},
			.process = thread_entry.process,
			.tid = thread_entry.tid,
			.frame_count = task->frame_count,
			.is_task = true,
			.thread_name = thread_entry.thread_name,
		};
		memcpy(entry->sample.comm, thread_entry.comm, COMM_SIZE);
		memcpy(entry->frames, frames, frames_size);
		frames += task->frame_count;
	}
}

void task_entries_push(struct queue *queue, const struct pending_sample *sample,
		       const struct queued_sample *thread_entry)
{
	struct process_state *state = sample->process->state;
	struct suspended_tasks suspended = {};

	registry_for_each(runtime, runtime) {
		struct runtime_process *process = &state->runtimes[runtime - runtime_list];
		struct section_view section = {};

		if (!process->state || !(*runtime)->list_suspended_tasks)
			continue;
		if (pending_sample_has_stack(sample))
			section = raw_sample_find_section(sample->record, (*runtime)->section_type);
		(*runtime)->list_suspended_tasks(process, &sample->record->head, section,
						 &suspended);
	}
	if (!suspended.frames.items)
		return;
	push_tasks(queue, &suspended, *thread_entry);
	vector_deinit(&suspended.tasks);
	vector_deinit(&suspended.frames);
}
