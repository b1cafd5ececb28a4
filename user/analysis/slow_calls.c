#include "analysis/slow_calls.h"

#include "analysis/deferred_events.h"
#include "base/log.h"
#include "base/units.h"
#include "profile/threads.h"

struct interval {
	uint64_t start_ns;
	uint64_t end_ns;
};

typedef VECTOR(struct interval) interval_list;

/*
 * A call that can migrate shares its thread with other goroutines, and may use several threads. So
 * it covers the samples of its process that have the function on their stack, except those inside a
 * fast call of their own thread.
 */
struct interval_key {
	struct task_key task;
	string_id migrating_function; /* 0 for calls that stay on one thread */
	uint32_t is_fast;
};

struct slow_call_filter {
	struct sink sink;
	struct sink *next;
	struct profile *profile;
	uint64_t threshold_ns;
	uint64_t longest_ns;
	bool has_calls;
	event_list events;
	struct intern_table keys;
	VECTOR(interval_list) intervals;	 /* by id in `keys` */
	struct intern_table migrating_functions; /* of string_id */
	const struct recording *recording;
};

static void add_call(struct slow_call_filter *filter, const struct timed_call *call)
{
	struct interval_key key = {thread_get_task_key(filter->profile, call->thread),
				   call->can_migrate ? call->name : 0,
				   call->duration_ns <= filter->threshold_ns};

	filter->has_calls = true;
	filter->longest_ns = MAX(filter->longest_ns, call->duration_ns);
	if (key.is_fast && !call->can_migrate)
		return;
	if (call->can_migrate && !key.is_fast) {
		key.task.tid = 0;
		intern_add(&filter->migrating_functions, &call->name, sizeof(call->name));
	}

	interval_list *list = vector_get_or_extend(&filter->intervals,
						   intern_add(&filter->keys, &key, sizeof(key)));

	vector_push(list, (struct interval){call->start_ns, timed_call_get_end(call)});
}

static int compare_intervals(const void *left, const void *right)
{
	return COMPARE(((const struct interval *)left)->start_ns,
		       ((const struct interval *)right)->start_ns);
}

/* Sorts `list`, and joins its overlapping intervals. */
static void merge_intervals(interval_list *list)
{
	size_t count = 0;

	vector_sort(list, compare_intervals);
	vector_for_each(interval, list)
		if (count && interval->start_ns <= list->items[count - 1].end_ns)
			list->items[count - 1].end_ns =
				MAX(list->items[count - 1].end_ns, interval->end_ns);
		else
			list->items[count++] = *interval;
	list->count = count;
}

/* Appends the parts of the intervals of `key` that lie in `range` to `out`. */
static void find_overlaps(const struct slow_call_filter *filter, struct interval_key key,
			  struct interval range, interval_list *out)
{
	uint32_t id = intern_find(&filter->keys, &key, sizeof(key));

	if (!id)
		return;

	const interval_list *list = &filter->intervals.items[id];
	size_t index = 0;

	for (size_t end = list->count; index < end;) {
		size_t middle = index + (end - index) / 2;

		if (list->items[middle].end_ns <= range.start_ns)
			index = middle + 1;
		else
			end = middle;
	}
	for (; index < list->count && list->items[index].start_ns < range.end_ns; index++)
		vector_push(out, (struct interval){MAX(list->items[index].start_ns, range.start_ns),
						   MIN(list->items[index].end_ns, range.end_ns)});
}

/* `specification` is an argument of --latency, so it may start with a file. */
static bool stack_has_function(const struct profile *profile, stack_id id,
			       const char *specification)
{
	struct stack stack = profile_get_stack(profile, id);

	for (size_t i = 0; i < stack.depth; i++) {
		const char *name = profile_get_string(
			profile, profile_get_frame(profile, stack.frames[i])->name);

		for (const char *suffix = specification; suffix; suffix = strchr(suffix + 1, ':')) {
			const char *function = suffix + (*suffix == ':');
			size_t length = strlen(function);

			if (strncmp(name, function, length) == 0 && strchr("(<[", name[length]))
				return true;
		}
	}
	return false;
}

static void find_slow_parts(const struct slow_call_filter *filter, const struct sample *sample,
			    struct interval range, interval_list *out)
{
	struct task_key thread = thread_get_task_key(filter->profile, sample->thread);
	struct task_key process = {thread.start_ns, thread.pid};

	find_overlaps(filter, (struct interval_key){thread}, range, out);
	for (uint32_t id = 1; id <= intern_get_count(&filter->migrating_functions); id++) {
		string_id name =
			*(const string_id *)intern_get_key(&filter->migrating_functions, id);
		size_t count = out->count;

		find_overlaps(filter, (struct interval_key){thread, name, true}, range, out);

		bool is_in_fast_call = out->count > count;

		out->count = count;
		if (!is_in_fast_call &&
		    stack_has_function(filter->profile, sample->stack,
				       profile_get_string(filter->profile, name)))
			find_overlaps(filter, (struct interval_key){process, name}, range, out);
	}
	merge_intervals(out);
}

static struct error *forward_sample(struct slow_call_filter *filter, const struct event *event)
{
	const struct sample *sample = &event->sample;
	bool is_interval = sample_is_interval(filter->recording, sample) && sample->weight;
	scoped(vector) interval_list parts = {};

	find_slow_parts(filter, sample,
			(struct interval){sample->time_ns,
					  sample->time_ns + (is_interval ? sample->weight : 1)},
			&parts);
	vector_for_each(part, &parts) {
		struct event clipped = *event;

		if (is_interval && part->end_ns - part->start_ns != sample->weight) {
			clipped.sample.time_ns = part->start_ns;
			clipped.sample.weight = part->end_ns - part->start_ns;
			clipped.sample.wait_flags &= ~WAIT_IS_EXACT;
		}
		TRY(sink_send(filter->next, &clipped));
	}
	return nullptr;
}

/* A loss without a thread may have been inside a slow call. */
static bool may_be_in_slow_call(const struct slow_call_filter *filter, const struct loss *loss)
{
	scoped(vector) interval_list parts = {};

	find_slow_parts(filter, &(struct sample){.thread = loss->thread},
			(struct interval){loss->time_ns, loss->time_ns + 1}, &parts);
	return !loss->thread || parts.count;
}

static struct error *forward_events(struct slow_call_filter *filter)
{
	if (!filter->has_calls)
		return error_create(EINVAL,
				    "--slower-than needs timed calls, and the trace has none; "
				    "record with --latency FUNC");
	if (filter->longest_ns <= filter->threshold_ns)
		log_message("warning: no call took longer than %s; the longest took %s",
			    units_format_duration(filter->threshold_ns).text,
			    units_format_duration(filter->longest_ns).text);
	vector_for_each(list, &filter->intervals)
		merge_intervals(list);
	vector_for_each(event, &filter->events) {
		if (event->kind == EVENT_BEGIN)
			filter->recording = event->begin;
		if (event->kind == EVENT_SAMPLE)
			TRY(forward_sample(filter, event));
		else if (event->kind != EVENT_LOSS || may_be_in_slow_call(filter, &event->loss))
			TRY(sink_send(filter->next, event));
	}
	return sink_signal(filter->next, EVENT_FINISH);
}

static struct error *accept_event(struct sink *sink, const struct event *event)
{
	struct slow_call_filter *filter = container_of(sink, struct slow_call_filter, sink);

	if (event->kind == EVENT_FINISH)
		return forward_events(filter);
	if (event->kind == EVENT_CALL)
		add_call(filter, &event->call);
	if (event->kind != EVENT_CALL || event->call.duration_ns > filter->threshold_ns ||
	    !timed_call_has_duration(&event->call))
		event_list_add(&filter->events, event);
	return nullptr;
}

static void destroy_filter(struct sink *sink)
{
	struct slow_call_filter *filter = container_of(sink, struct slow_call_filter, sink);

	event_list_deinit(&filter->events);
	vector_for_each(list, &filter->intervals)
		vector_deinit(list);
	vector_deinit(&filter->intervals);
	intern_table_release(&filter->keys);
	intern_table_release(&filter->migrating_functions);
	free(filter);
}

struct sink *slow_calls_create_filter(uint64_t threshold_ns, struct profile *profile,
				      struct sink *next)
{
	struct slow_call_filter *filter = NEW(struct slow_call_filter);

	*filter = (struct slow_call_filter){.sink = {accept_event, destroy_filter},
					    .next = next,
					    .profile = profile,
					    .threshold_ns = threshold_ns};
	return &filter->sink;
}
