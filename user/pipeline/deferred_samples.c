#include "pipeline/deferred_samples.h"

#include <utlist.h>

#include "pipeline/raw_sample.h"

struct deferred_sample {
	struct deferred_sample *prev, *next;
	struct pending_sample pending; /* holds references to its process and address space */
	uint64_t deadline_ns;
	uint64_t sequence_number; /* 0 if no later sample depends on this one */
	uint64_t record_copy[];
};

/* Whether the later ordered samples of the process must wait while `sample` is at `progress`. */
static bool blocks_successors(const struct pending_sample *sample, enum progress progress)
{
	if (sample->record->head.flags & (SAMPLE_WAIT_IS_OPEN | SAMPLE_WAIT_CONTINUES))
		return progress != COMPLETED;
	return progress == AWAITS_UNWINDING && pending_sample_has_stack(sample) &&
	       raw_sample_has_incremental_section(sample->record);
}

static struct sequence_state *get_sequence_state(struct deferred_samples *deferred,
						 const struct pending_sample *sample)
{
	return &deferred->sequences[sample->process->pid % SEQUENCE_SLOT_COUNT];
}

static void retry_sample(struct deferred_samples *deferred, struct deferred_sample *sample,
			 bool must_finish)
{
	struct sequence_state *sequence = get_sequence_state(deferred, &sample->pending);

	if (sample->sequence_number > sequence->last_released + 1)
		return;

	enum progress progress = deferred->complete(deferred, &sample->pending, must_finish);

	if (sample->sequence_number && !blocks_successors(&sample->pending, progress)) {
		sequence->last_released++;
		sample->sequence_number = 0;
	}
	if (progress != COMPLETED)
		return;
	DL_DELETE(deferred->list, sample);
	deferred->total_size -= sample->pending.size;
	live_process_drop(sample->pending.process);
	address_space_drop(sample->pending.space);
	free(sample);
}

static void defer_sample(struct deferred_samples *deferred, const struct pending_sample *pending,
			 enum progress progress, uint64_t now_ns)
{
	struct deferred_sample *sample = alloc_resize(nullptr, 1, sizeof(*sample) + pending->size);

	*sample = (struct deferred_sample){.pending = *pending,
					   .deadline_ns = now_ns + DEFERRAL_TIMEOUT_NS};
	sample->pending.record = memcpy(sample->record_copy, pending->record, pending->size);
	live_process_hold(pending->process);
	address_space_hold(pending->space);
	if (blocks_successors(pending, progress))
		sample->sequence_number = ++get_sequence_state(deferred, pending)->last_assigned;
	DL_APPEND(deferred->list, sample);
	deferred->total_size += pending->size;
	while (deferred->total_size > MAX_DEFERRED_SIZE)
		retry_sample(deferred, deferred->list, true);
}

bool deferred_samples_complete_or_defer(struct deferred_samples *deferred,
					const struct pending_sample *sample, uint64_t now_ns)
{
	const struct sequence_state *sequence = get_sequence_state(deferred, sample);
	enum progress progress = AWAITS_UNWINDING;

	if (sequence->last_released == sequence->last_assigned ||
	    !blocks_successors(sample, progress))
		progress = deferred->complete(deferred, sample, false);
	if (progress != COMPLETED)
		defer_sample(deferred, sample, progress, now_ns);
	return progress != COMPLETED;
}

void deferred_samples_retry(struct deferred_samples *deferred, uint64_t now_ns, bool retry_all)
{
	struct deferred_sample *sample;
	struct deferred_sample *next;

	DL_FOREACH_SAFE(deferred->list, sample, next) {
		bool has_timed_out = sample->deadline_ns < now_ns;

		if (!retry_all && !has_timed_out)
			break;
		retry_sample(deferred, sample, has_timed_out);
	}
}

void deferred_samples_flush(struct deferred_samples *deferred)
{
	while (deferred->list)
		retry_sample(deferred, deferred->list, true);
}

const struct pending_sample *deferred_samples_get_oldest(const struct deferred_samples *deferred)
{
	return deferred->list ? &deferred->list->pending : nullptr;
}

uint64_t deferred_samples_get_min_time(const struct deferred_samples *deferred)
{
	uint64_t time_ns = UINT64_MAX;

	for (const struct deferred_sample *sample = deferred->list; sample; sample = sample->next)
		time_ns = MIN(time_ns, pending_sample_get_time(&sample->pending));
	return time_ns;
}
