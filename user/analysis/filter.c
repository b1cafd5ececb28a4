#include "analysis/filter.h"

#include <fnmatch.h>

#include "analysis/deferred_events.h"
#include "profile/threads.h"

struct filter {
	struct sink sink;
	struct sink *next;
	const struct filter_rules *rules;
	struct profile *profile;
	struct filter_counts *counts;
	struct focus focus;
	struct measure measure; /* in the current recording's types */
	VECTOR(uint8_t) thread_results;
	VECTOR(uint8_t) activity_results;
	struct intern_table passed_processes; /* of struct task_key */
	VECTOR(bool) thread_has_passed;
	event_list deferred_events;
};

static void string_list_deinit(string_list *list)
{
	vector_for_each(item, list)
		free(*item);
	vector_deinit(list);
}

void filter_rules_deinit(struct filter_rules *rules)
{
	vector_deinit(&rules->pids);
	string_list_deinit(&rules->threads);
	string_list_deinit(&rules->activities);
	string_list_deinit(&rules->focus);
	string_list_deinit(&rules->ignore);
}

static bool has_function_rules(const struct filter_rules *rules)
{
	return rules->focus.count || rules->ignore.count;
}

static bool matches_any_pattern(const string_list *patterns, const char *name)
{
	vector_for_each(pattern, patterns)
		if (strcmp(*pattern, name) == 0 || fnmatch(*pattern, name, 0) == 0)
			return true;
	return false;
}

static bool evaluate_thread_rules(const struct filter *filter, thread_id id)
{
	const struct filter_rules *rules = filter->rules;
	const struct thread *thread = profile_get_thread(filter->profile, id);
	scoped(memory) char *tid = alloc_printf("%u", thread->tid);
	bool in_process = !rules->pids.count;

	vector_for_each(pid, &rules->pids)
		in_process |=
			id && *pid == profile_get_process(filter->profile, thread->process)->pid;
	return in_process &&
	       (!rules->threads.count || (id && matches_any_pattern(&rules->threads, tid)) ||
		(id && matches_any_pattern(&rules->threads,
					   profile_get_string(filter->profile, thread->name))));
}

static bool is_thread_selected(struct filter *filter, thread_id thread)
{
	uint8_t *result = vector_get_or_extend(&filter->thread_results, thread);

	if (*result == FILTER_UNKNOWN)
		*result = evaluate_thread_rules(filter, thread) ? FILTER_INCLUDE : FILTER_EXCLUDE;
	return *result == FILTER_INCLUDE;
}

static bool has_selected_activity(struct filter *filter, activities_id id)
{
	uint8_t *result = vector_get_or_extend(&filter->activity_results, id);

	if (*result == FILTER_UNKNOWN) {
		const string_id *names = profile_get_activities(filter->profile, id)->names;

		*result = FILTER_EXCLUDE;
		for (size_t bit = 0; bit < MAX_ACTIVITIES; bit++)
			if (names[bit] &&
			    matches_any_pattern(&filter->rules->activities,
						profile_get_string(filter->profile, names[bit])))
				*result = FILTER_INCLUDE;
	}
	return *result == FILTER_INCLUDE;
}

static bool is_wait_kind_selected(const struct filter_rules *rules, enum wait_kind kind)
{
	return !rules->wait_kinds || rules->wait_kinds >> kind & 1;
}

static bool is_sample_selected(struct filter *filter, const struct sample *sample)
{
	const struct filter_rules *rules = filter->rules;

	return measure_has_type(filter->measure, sample->type) &&
	       is_thread_selected(filter, sample->thread) &&
	       is_wait_kind_selected(rules, sample->wait) &&
	       (!rules->phases || rules->phases >> sample->phase & 1) &&
	       (!rules->activities.count || has_selected_activity(filter, sample->activities)) &&
	       (!has_function_rules(rules) || focus_matches_stack(&filter->focus, sample->stack));
}

static bool is_loss_selected(struct filter *filter, const struct loss *loss)
{
	const struct filter_rules *rules = filter->rules;
	bool thread_matches = is_thread_selected(filter, loss->thread);

	if (!measure_has_type(filter->measure, loss->type) || (loss->thread && !thread_matches))
		return false;
	if (!loss->wait && !is_wait_kind_selected(rules, WAIT_NONE))
		return false;
	/* The kind of a wait depends on its stack, which a loss lacks. */
	if (thread_matches && !rules->phases && !rules->activities.count && !rules->focus.count &&
	    !(loss->wait && rules->wait_kinds))
		return true;
	filter->counts->unattributed_losses += loss->count;
	return false;
}

/* Updates filter->counts and records the process of a matching event. Returns `is_match`. */
static bool count_event(struct filter *filter, bool is_match, thread_id thread)
{
	filter->counts->offered++;
	filter->counts->passed += is_match;
	if (is_match && !*vector_get_or_extend(&filter->thread_has_passed, thread)) {
		struct task_key key =
			process_get_task_key(thread_get_process(filter->profile, thread));

		intern_add(&filter->passed_processes, &key, sizeof(key));
		filter->thread_has_passed.items[thread] = true;
	}
	return is_match;
}

static void clear_id_caches(struct filter *filter)
{
	vector_deinit(&filter->thread_results);
	vector_deinit(&filter->activity_results);
	vector_deinit(&filter->thread_has_passed);
}

static struct error *filter_event(struct filter *filter, const struct event *event)
{
	bool is_match = true;

	if (event->kind == EVENT_SAMPLE) {
		is_match = count_event(filter, is_sample_selected(filter, &event->sample),
				       event->sample.thread);
	} else if (event->kind == EVENT_LOSS) {
		is_match = count_event(filter, is_loss_selected(filter, &event->loss),
				       event->loss.thread);
	} else if (event->kind == EVENT_CALL) {
		is_match = is_thread_selected(filter, event->call.thread);
	} else if (event->kind == EVENT_EXIT) {
		struct task_key key = process_get_task_key(
			profile_get_process(filter->profile, event->exit.process));

		is_match = intern_find(&filter->passed_processes, &key, sizeof(key));
	} else if (event->kind == EVENT_BEGIN) {
		const char *name = filter->rules->measure_name;

		filter->measure = name ? recording_match_measure(event->begin, name) :
					 (struct measure){UINT32_MAX};
		/* Every heap measure derives from the same blocks. */
		if (measures_overlap(filter->measure, recording_get_heap_scope(event->begin)))
			filter->measure.types |= recording_get_heap_scope(event->begin).types;
	} else if (event->kind == EVENT_CLEAR) {
		clear_id_caches(filter);
	}
	return is_match ? sink_send(filter->next, event) : nullptr;
}

static struct error *filter_accept(struct sink *sink, const struct event *event)
{
	struct filter *filter = container_of(sink, struct filter, sink);

	if (!has_function_rules(filter->rules))
		return filter_event(filter, event);
	if (event->kind != EVENT_FINISH) {
		event_list_add(&filter->deferred_events, event);
		return nullptr;
	}
	TRY(focus_resolve(&filter->focus, &filter->rules->focus, &filter->rules->ignore));
	vector_for_each(deferred, &filter->deferred_events)
		TRY(filter_event(filter, deferred));
	event_list_deinit(&filter->deferred_events);
	return filter_event(filter, event);
}

static void filter_destroy(struct sink *sink)
{
	struct filter *filter = container_of(sink, struct filter, sink);

	event_list_deinit(&filter->deferred_events);
	focus_deinit(&filter->focus);
	clear_id_caches(filter);
	intern_table_release(&filter->passed_processes);
	free(filter);
}

struct sink *filter_create(const struct filter_rules *rules, struct profile *profile,
			   struct sink *next, struct filter_counts *counts)
{
	struct filter *filter = NEW(struct filter);

	*filter = (struct filter){
		.sink = {filter_accept, filter_destroy,
			 next->streams && !has_function_rules(rules)},
		.next = next,
		.rules = rules,
		.profile = profile,
		.counts = counts,
		.focus.functions.profile = profile,
	};
	return &filter->sink;
}
