#include "analysis/groups.h"

#include "analysis/sums.h"
#include "profile/threads.h"

#define NO_NAME "[none]"
#define UNKNOWN_NAME "[unknown]"

struct wait_key {
	uint32_t group;
	struct site site;
};

struct builder {
	struct groups *groups;
	struct intern_table keys;
	VECTOR(uint32_t) group_of_thread;
	VECTOR(struct site) site_of_stack;
	struct sums waits;
};

static void builder_release(struct builder *builder)
{
	intern_table_release(&builder->keys);
	vector_deinit(&builder->group_of_thread);
	vector_deinit(&builder->site_of_stack);
	sums_release(&builder->waits);
}

static void add_wait(struct builder *builder, struct group *group, const struct aggregate_row *row)
{
	struct functions *functions = builder->groups->functions;
	struct site *site = vector_get_or_extend(&builder->site_of_stack, row->key.stack);

	if (!site->function)
		*site = functions_find_site(
			functions, functions_resolve_stack(functions, row->key.stack), true);

	struct wait_key key = {group->id, *site};
	double weight = sums_add(&builder->waits, &key, sizeof(key), (double)row->weight);

	if (weight > group->top_wait_weight) {
		group->top_wait_weight = weight;
		group->top_wait = *site;
	}
}

static void add_to_group(struct builder *builder, const struct aggregate_row *row, const void *key,
			 size_t key_size, const char *name)
{
	uint32_t id = intern_add(&builder->keys, key, key_size);
	struct group *group = vector_get_or_extend(&builder->groups->list, id - 1);

	group->id = id;
	group->example = row->key;
	group->name = *name ? name : UNKNOWN_NAME;
	group->by_wait[row->key.wait] += (double)row->weight;
	group->all += (double)row->weight;
	if (measure_has_type(builder->groups->measure, row->key.type))
		group->weight += (double)row->weight;
	if (builder->groups->grouping != BY_THREAD)
		return;
	*vector_get_or_extend(&builder->group_of_thread, row->key.thread) = id;
	if (row->key.wait != WAIT_NONE)
		add_wait(builder, group, row);
}

static void add_to_named_group(struct builder *builder, const struct aggregate_row *row,
			       string_id name)
{
	add_to_group(builder, row, &name, sizeof(name),
		     profile_get_string(builder->groups->sample_aggregator->profile, name));
}

/* A sample counts under each of its activities. */
static void add_activities(struct builder *builder, const struct aggregate_row *row)
{
	const struct activities *activities = profile_get_activities(
		builder->groups->sample_aggregator->profile, row->key.activities);

	if (!activities->bits)
		add_to_group(builder, row, NO_NAME, sizeof(NO_NAME), NO_NAME);
	for (uint32_t bits = activities->bits; bits; bits &= bits - 1)
		add_to_named_group(builder, row, activities->names[__builtin_ctz(bits)]);
}

static void add_row(struct builder *builder, const struct aggregate_row *row)
{
	const struct profile *profile = builder->groups->sample_aggregator->profile;
	const struct thread *thread = profile_get_thread(profile, row->key.thread);
	const struct process *process = profile_get_process(profile, thread->process);
	struct task_key key = process_get_task_key(process);

	switch (builder->groups->grouping) {
	case BY_THREAD:
		key.tid = thread->tid;
		add_to_group(builder, row, &key, sizeof(key),
			     profile_get_string(profile, thread->name));
		break;
	case BY_PROCESS:
		add_to_group(builder, row, &key, sizeof(key),
			     profile_get_string(profile, process->name));
		break;
	case BY_PROGRAM:
		add_to_named_group(builder, row, process->name);
		break;
	case BY_CGROUP:
		add_to_named_group(builder, row, process->cgroup);
		break;
	case BY_PHASE:
		add_to_group(builder, row, &row->key.phase, sizeof(row->key.phase),
			     phase_get_name(row->key.phase));
		break;
	case BY_ACTIVITY:
		add_activities(builder, row);
		break;
	}
}

static double get_active_time(const struct group *group)
{
	double time = group->all - group->by_wait[WAIT_NETWORK] - group->by_wait[WAIT_PIPE];

	for (enum wait_kind kind = 0; kind < WAIT_KIND_COUNT; kind++)
		time -= wait_kind_is_idle(kind) ? group->by_wait[kind] : 0;
	return time;
}

/* In wall time, threads of equal lifetime tie, so threads are ordered by their active time. */
static int compare_groups(const void *left_item, const void *right_item, void *context)
{
	const struct groups *groups = context;
	const struct group *left = left_item;
	const struct group *right = right_item;
	int by_active_time = COMPARE(get_active_time(right), get_active_time(left));

	if (groups->grouping == BY_THREAD && measure_is_wall(groups->measure) && by_active_time)
		return by_active_time;
	return COMPARE(right->weight, left->weight) ?: COMPARE(left->id, right->id);
}

void groups_build(struct groups *groups)
{
	scoped(builder) struct builder builder = {.groups = groups};
	struct measure scope =
		measure_get_scope(groups->sample_aggregator->recording, groups->measure);
	size_t kept_count = 0;

	vector_for_each(row, &groups->sample_aggregator->rows) {
		if (measure_has_type(scope, row->key.type))
			add_row(&builder, row);
		if (measure_has_type(groups->measure, row->key.type))
			groups->total += (double)row->weight;
	}
	vector_for_each(group, &groups->list)
		group->is_idle = !group->by_wait[WAIT_NONE] && !group->by_wait[WAIT_DISK] &&
				 group->by_wait[WAIT_RUNNABLE] < 0.01 * group->all &&
				 group->top_wait_weight > 0.99 * group->all;
	for (thread_id thread = 0; thread < builder.group_of_thread.count; thread++) {
		uint32_t id = builder.group_of_thread.items[thread];

		*vector_get_or_extend(&groups->thread_is_idle, thread) =
			id && groups->list.items[id - 1].is_idle;
	}
	vector_for_each(group, &groups->list)
		if (group->weight > 0)
			groups->list.items[kept_count++] = *group;
	groups->list.count = kept_count;
	if (kept_count)
		qsort_r(groups->list.items, kept_count, sizeof(struct group), compare_groups,
			groups);
}

void groups_release(struct groups *groups)
{
	vector_deinit(&groups->list);
	vector_deinit(&groups->thread_is_idle);
}
