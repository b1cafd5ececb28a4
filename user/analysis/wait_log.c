#include "analysis/wait_log.h"

#include "base/clock.h"
#include "profile/threads.h"

/* Stored times are rounded, and each input has its own offset to CLOCK_REALTIME. */
constexpr uint64_t MAX_SEGMENT_GAP_NS = NS_PER_MS;

uint32_t wait_log_get_task(struct wait_log *log, thread_id thread)
{
	uint32_t *task = vector_get_or_extend(&log->task_of_thread, thread);

	if (!*task) {
		struct task_key key = thread_get_task_key(log->profile, thread);

		*task = intern_add(&log->tasks, &key, sizeof(key));
	}
	return *task;
}

/* Returns false if `segment` needs an entry of its own. */
static bool join_segment(struct log_entry *open, const struct log_entry *segment)
{
	bool is_same_kind = open->kind == segment->kind;
	uint64_t gap_ns = segment->start_ns - (open->start_ns + open->weight);

	if (is_same_kind && MIN(gap_ns, -gap_ns) > MAX_SEGMENT_GAP_NS)
		return false;
	open->is_open = segment->is_open;
	open->waker = segment->waker;
	open->related = segment->related;
	open->is_exact &= segment->is_exact;
	/* The kind changes if the thread was woken and then stayed runnable over a sweep. */
	if (is_same_kind)
		open->weight += segment->weight;
	return is_same_kind;
}

static void add_sample(struct wait_log *log, const struct sample *sample)
{
	struct log_entry entry = {
		.start_ns = sample->time_ns + log->realtime_offset_ns,
		.weight = sample->weight,
		.thread = sample->thread,
		.stack = sample->stack,
		.labels = sample->labels,
		.related = sample->related,
		.kind = sample->wait,
		.waker = sample->waker,
		.is_exact = sample->wait_flags & WAIT_IS_EXACT,
		.is_open = sample->wait_flags & WAIT_HAS_LATER_SEGMENT,
		.has_start = !(sample->wait_flags & WAIT_HAS_EARLIER_SEGMENT),
	};

	if (entry.is_open || !entry.has_start)
		vector_push(&log->segments, entry);
	else
		vector_push(&log->entries, entry);
}

static int compare_segments(const void *left, const void *right)
{
	return COMPARE(((const struct log_entry *)left)->start_ns,
		       ((const struct log_entry *)right)->start_ns);
}

/* Segments are only roughly in time order, so they are joined when all have arrived. */
static void join_segments(struct wait_log *log)
{
	scoped(vector) VECTOR(size_t) open_entry_of_task = {}; /* its index + 1 */

	vector_sort(&log->segments, compare_segments);
	vector_for_each(segment, &log->segments) {
		uint32_t task = wait_log_get_task(log, segment->thread);
		size_t *index = vector_get_or_extend(&open_entry_of_task, task);
		struct log_entry *open =
			*index && !segment->has_start ? &log->entries.items[*index - 1] : nullptr;
		bool is_joined = open && join_segment(open, segment);

		if (!segment->is_open)
			*index = 0;
		else if (!open || (!is_joined && open->kind == segment->kind))
			*index = log->entries.count + 1;
		if (!is_joined)
			vector_push(&log->entries, *segment);
	}
	vector_deinit(&log->segments);
}

static struct error *wait_log_accept(struct sink *sink, const struct event *event)
{
	struct wait_log *log = container_of(sink, struct wait_log, sink);

	if (event->kind == EVENT_BEGIN) {
		log->realtime_offset_ns = event->begin->start_realtime_ns - event->begin->start_ns;
		log->has_cpu_time = recording_has_cpu_time(event->begin);
	} else if (event->kind == EVENT_FINISH) {
		join_segments(log);
	} else if (event->kind == EVENT_SAMPLE) {
		if (event->sample.wait || (log->keeps_cpu_samples && log->has_cpu_time &&
					   event->sample.type == SAMPLE_TYPE_EVENT))
			add_sample(log, &event->sample);
	}
	return nullptr;
}

void wait_log_init(struct wait_log *log, const struct profile *profile, bool keeps_cpu_samples)
{
	*log = (struct wait_log){.sink.accept = wait_log_accept,
				 .profile = profile,
				 .keeps_cpu_samples = keeps_cpu_samples};
}

void wait_log_release(struct wait_log *log)
{
	vector_deinit(&log->entries);
	intern_table_release(&log->tasks);
	vector_deinit(&log->task_of_thread);
	vector_deinit(&log->segments);
}
