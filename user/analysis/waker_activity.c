#include "analysis/waker_activity.h"

#include "profile/threads.h"

/* Overlapping waits visit the same entries, so a larger group is sampled at equal steps. */
constexpr size_t MAX_EXAMINED_WAITS = 4096;
constexpr size_t MAX_COLLECTED_ENTRIES = 1 << 22;
constexpr unsigned MAX_CHAIN_LENGTH = 256;

/* An interval of one thread that is still to be examined. */
struct chain_link {
	thread_id thread;
	uint64_t start_ns;
	uint64_t end_ns;
	unsigned depth;
};

typedef VECTOR(struct chain_link) link_list;

static int compare_start_times(const void *left_item, const void *right_item)
{
	const struct log_entry *left = *(const struct log_entry *const *)left_item;
	const struct log_entry *right = *(const struct log_entry *const *)right_item;

	return COMPARE(left->start_ns, right->start_ns) ?: COMPARE(left, right);
}

void timelines_init(struct timelines *timelines, struct wait_log *log)
{
	*timelines = (struct timelines){.log = log};
	vector_for_each(entry, &log->entries) {
		entry_list *list = vector_get_or_extend(&timelines->by_task,
							wait_log_get_task(log, entry->thread));

		vector_push(list, entry);
		if (entry->kind == WAIT_NONE)
			vector_push(&timelines->cpu_samples, entry);
	}
	vector_for_each(list, &timelines->by_task)
		vector_sort(list, compare_start_times);
	vector_sort(&timelines->cpu_samples, compare_start_times);
}

void timelines_release(struct timelines *timelines)
{
	vector_for_each(list, &timelines->by_task)
		vector_deinit(list);
	vector_deinit(&timelines->by_task);
	vector_deinit(&timelines->cpu_samples);
}

/* Returns the number of entries in `list` that start before `time_ns`. */
static size_t count_earlier_entries(const entry_list *list, uint64_t time_ns)
{
	size_t low = 0;

	for (size_t high = list->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (list->items[middle]->start_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A CPU sample or a sampled wait has no extent, so it counts in full where it starts. */
static bool has_extent(const struct log_entry *entry)
{
	return entry->is_exact || entry->is_open || !entry->has_start;
}

static thread_id get_waker_thread(const struct timelines *timelines, const struct log_entry *entry)
{
	return profile_get_related(timelines->log->profile, entry->related)->thread;
}

/* Returns the number of entries visited. Appends to `links`, if set, instead of some entries. */
static size_t collect_link(struct timelines *timelines, struct chain_link link, link_list *links,
			   struct wait_groups *out)
{
	const entry_list *list = vector_get_or_extend(
		&timelines->by_task, wait_log_get_task(timelines->log, link.thread));
	size_t first = count_earlier_entries(list, link.start_ns);
	size_t end = count_earlier_entries(list, link.end_ns);

	for (size_t i = first - (first > 0); i < end; i++) {
		const struct log_entry *entry = list->items[i];
		struct chain_link overlap = {
			get_waker_thread(timelines, entry), MAX(entry->start_ns, link.start_ns),
			MIN(entry->start_ns + entry->weight, link.end_ns), link.depth + 1};

		if (has_extent(entry) ? overlap.start_ns >= overlap.end_ns : i < first)
			continue;
		if (!has_extent(entry))
			wait_groups_add(out, entry, entry->weight);
		else if (links && overlap.thread && entry->kind != WAIT_RUNNABLE &&
			 overlap.depth < MAX_CHAIN_LENGTH)
			vector_push(links, overlap);
		else
			wait_groups_add(out, entry, overlap.end_ns - overlap.start_ns);
	}
	return end - MIN(first, end) + 1;
}

static size_t get_member_step(const struct wait_group *waits)
{
	return waits->members.count / MAX_EXAMINED_WAITS + 1;
}

void timelines_collect_wakers(struct timelines *timelines, const struct wait_group *waits,
			      bool follows_chains, struct wait_groups *out)
{
	scoped(vector) link_list links = {};
	size_t visit_count = 0;

	for (size_t i = 0; i < waits->members.count; i += get_member_step(waits)) {
		const struct log_entry *wait = waits->members.items[i].entry;

		if (has_extent(wait))
			vector_push(&links, (struct chain_link){get_waker_thread(timelines, wait),
								wait->start_ns,
								wait->start_ns + wait->weight});
		while (links.count && visit_count < MAX_COLLECTED_ENTRIES)
			visit_count += collect_link(timelines, links.items[--links.count],
						    follows_chains ? &links : nullptr, out);
	}
	wait_groups_sort(out);
}

void timelines_collect_siblings(struct timelines *timelines, const struct wait_group *waits,
				struct wait_groups *out)
{
	const struct profile *profile = timelines->log->profile;
	const entry_list *samples = &timelines->cpu_samples;
	size_t collected_count = 0;

	for (size_t i = 0; i < waits->members.count && collected_count < MAX_COLLECTED_ENTRIES;
	     i += get_member_step(waits)) {
		const struct log_entry *wait = waits->members.items[i].entry;
		struct task_key waiter = thread_get_task_key(profile, wait->thread);
		size_t end = count_earlier_entries(samples, wait->start_ns + wait->weight);

		for (size_t index = count_earlier_entries(samples, wait->start_ns);
		     has_extent(wait) && index < end; index++) {
			const struct log_entry *sample = samples->items[index];
			struct task_key task = thread_get_task_key(profile, sample->thread);

			if (task.pid != waiter.pid || task.start_ns != waiter.start_ns ||
			    task.tid == waiter.tid)
				continue;
			wait_groups_add(out, sample, sample->weight);
			collected_count++;
		}
	}
	wait_groups_sort(out);
}
