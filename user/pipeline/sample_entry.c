#include "pipeline/sample_entry.h"

#include "pipeline/heap_tracker.h"
#include "pipeline/process_state.h"
#include "pipeline/raw_sample.h"
#include "pipeline/task_entries.h"
#include "pipeline/wait_kind.h"

static bool is_first_wait_segment(const struct sample_header *head)
{
	return (head->flags & (SAMPLE_WAIT_IS_OPEN | SAMPLE_WAIT_CONTINUES)) == SAMPLE_WAIT_IS_OPEN;
}

static struct sample convert_sample(const struct pending_sample *pending)
{
	const struct sample_header *head = &pending->record->head;
	enum wait_kind wait = wait_kind_classify(
		head, pending_sample_has_stack(pending) ? pending->record->registers : nullptr);

	return (struct sample){
		.time_ns = pending_sample_get_time(pending),
		.weight = head->weight,
		.cpu = wait ? CPU_UNKNOWN : head->header.cpu,
		.mode = head->flags & SAMPLE_IN_KERNEL ? CPU_MODE_KERNEL : CPU_MODE_USER,
		.wait = wait,
		.type = pending_sample_has_stack(pending) ? pending->record->type : 0,
	};
}

static const char *find_thread_name(struct process_state *state, const struct sample_header *head)
{
	registry_for_each(runtime, runtime) {
		struct runtime_process *process = &state->runtimes[runtime - runtime_list];
		const char *name = process->state && (*runtime)->find_thread_name ?
					   (*runtime)->find_thread_name(process, head) :
					   nullptr;

		if (name)
			return name;
	}
	return nullptr;
}

/* Returns an entry with `extra_size` uninitialized bytes, or nullptr if the queue is full. */
static struct queued *push_header(struct queue *queue, struct loss_accounting *losses,
				  const struct pending_sample *pending, size_t extra_size)
{
	const struct sample_header *head = &pending->record->head;
	struct sample sample = convert_sample(pending);

	if (pending->block)
		tracked_block_describe(pending->block, &sample);
	/* Without the first segment, later ones would get the stack of the previous wait. */
	if (!pending->block && !queue_ensure_capacity(queue) && !is_first_wait_segment(head)) {
		if (!(head->flags & SAMPLE_WAKE))
			loss_accounting_add_rejected(losses, &sample);
		return nullptr;
	}

	struct process_metadata *metadata =
		process_state_get_metadata(pending->process->state, pending->process);
	struct queued *entry = queue_push(queue, QUEUED_SAMPLE, extra_size);

	entry->sample = (struct queued_sample){
		.sample = sample,
		.process = metadata,
		.tid = head->tid,
		.thread_name = find_thread_name(pending->process->state, head),
		.flags = head->flags,
		.runnable_ns = (unsigned __int128)head->weight * head->runnable_share >> 16,
		.waker = head->waker,
	};
	memcpy(entry->sample.comm, head->comm, COMM_SIZE);
	return entry;
}

static uint32_t get_activity_bits(const struct unspool_annotation_state *annotations)
{
	uint32_t bits = 0;

	for (int i = 0; annotations && i < UNSPOOL_MAX_ACTIVITIES; i++)
		bits |= (uint32_t)(annotations->depths[i] > 0 && annotations->names[i][0]) << i;
	return bits;
}

static void copy_frames(const struct pending_sample *sample, const unwound_frames *user_frames,
			struct unwound_frame *out)
{
	const struct sample_record *record = sample->record;
	const uint64_t *kernel_stack = raw_sample_get_kernel_stack(record);

	out[0] = (struct unwound_frame){}; /* the only frame if both stacks are empty */
	/*
	 * A return address can lie just past its function, so 1 is subtracted. Only the leaf of an
	 * on-CPU sample is not a return address.
	 */
	for (size_t i = 0; i < record->kernel_depth; i++)
		out[i] = (struct unwound_frame){
			kernel_stack[i] -
				(i > 0 || record->head.flags & (SAMPLE_WAIT | SAMPLE_WAKE)),
			sample->kernel_code};
	if (user_frames->count)
		memcpy(out + record->kernel_depth, user_frames->items,
		       user_frames->count * sizeof(*out));
	if (record->head.flags & SAMPLE_AT_RETURN && user_frames->count)
		out->address--;
}

static struct queued *push_stack(struct queue *queue, struct loss_accounting *losses,
				 const struct pending_sample *sample,
				 const unwound_frames *user_frames, enum stack_status status)
{
	const struct unspool_annotation_state *annotations =
		raw_sample_get_annotations(sample->record);
	struct section_view labels = raw_sample_find_section(sample->record, SECTION_LABELS);
	size_t frame_count = MAX(sample->record->kernel_depth + user_frames->count, 1);
	uint32_t bits = get_activity_bits(annotations);
	struct queued *entry = push_header(
		queue, losses, sample,
		frame_count * sizeof(struct unwound_frame) +
			__builtin_popcount(bits) * UNSPOOL_ACTIVITY_NAME_SIZE + labels.size);

	if (!entry)
		return nullptr;
	entry->sample.labels_size = labels.size;
	entry->sample.sample.status = status;
	entry->sample.frame_count = frame_count;
	entry->sample.activity_bits = bits;
	if (entry->sample.sample.wait == WAIT_LOCK)
		entry->sample.lock = lock_identity_find(sample);
	if (annotations && annotations->phase < PHASE_COUNT)
		entry->sample.sample.phase = annotations->phase;
	copy_frames(sample, user_frames, entry->frames);

	char *cursor = (char *)(entry->frames + frame_count);

	for (; annotations && bits; bits &= bits - 1)
		cursor = mempcpy(cursor, annotations->names[__builtin_ctz(bits)],
				 UNSPOOL_ACTIVITY_NAME_SIZE);
	if (labels.size)
		memcpy(cursor, labels.bytes, labels.size);
	return entry;
}

void sample_entry_push(struct queue *queue, struct loss_accounting *losses,
		       const struct pending_sample *sample, const unwound_frames *user_frames,
		       enum stack_status status)
{
	const struct queued *entry =
		pending_sample_has_stack(sample) ?
			push_stack(queue, losses, sample, user_frames, status) :
			push_header(queue, losses, sample, 0);

	if (entry)
		task_entries_push(queue, sample, &entry->sample);
}
