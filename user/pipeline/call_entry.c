#include "pipeline/call_entry.h"

#include "pipeline/process_state.h"

/* Bounds the number of rejected calls that a recording can end without reporting. */
constexpr uint64_t MAX_UNREPORTED_CALLS = 1000;

/* Follows a queued EVENT_CALL, in place of frames. The output thread derives the ids from it. */
struct queued_call {
	struct process_metadata *process;
	const char *name;
	uint32_t tid;
	char comm[COMM_SIZE];
};

static void push_call(const struct call_entries *entries, const struct call_record *record,
		      struct live_process *process, struct timed_call call)
{
	struct process_metadata *metadata = process_state_get_metadata(process->state, process);
	struct queued *entry = queue_push(entries->queue, QUEUED_EVENT, sizeof(struct queued_call));
	struct queued_call *queued = (void *)entry->frames;

	entry->event = (struct event){EVENT_CALL, .call = call};
	*queued = (struct queued_call){metadata, entries->names[record->function_index],
				       record->head.tid};
	memcpy(queued->comm, record->head.comm, COMM_SIZE);
}

void call_entries_push(struct call_entries *entries, const struct call_record *record,
		       struct live_process *process)
{
	uint64_t *rejected_count = &entries->rejected_counts[record->function_index];
	struct timed_call call = {.start_ns = record->head.wait_start_ns,
				  .count = record->outcome == CALL_LOST ? record->head.weight : 1,
				  .outcome = record->outcome,
				  .can_migrate = record->can_migrate};
	bool has_capacity = queue_ensure_capacity(entries->queue);

	call.duration_ns = timed_call_has_duration(&call) ? record->head.weight : 0;
	if (has_capacity)
		push_call(entries, record, process, call);
	else
		*rejected_count += call.count;
	if (*rejected_count >= (has_capacity ? 1 : MAX_UNREPORTED_CALLS)) {
		push_call(entries, record, process,
			  (struct timed_call){.start_ns = record->head.header.time_ns,
					      .count = *rejected_count,
					      .outcome = CALL_LOST});
		*rejected_count = 0;
	}
}

struct timed_call call_entry_intern(const struct queued *entry, struct interner *interner)
{
	const struct queued_call *queued = (const void *)entry->frames;
	struct queued without_stack = {.sample = {.process = queued->process, .tid = queued->tid}};
	struct timed_call call = entry->event.call;

	memcpy(without_stack.sample.comm, queued->comm, COMM_SIZE);
	call.thread = interner_add(interner, &without_stack).thread;
	call.name = profile_add_string(interner->naming.profile, queued->name);
	return call;
}
