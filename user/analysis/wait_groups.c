#include "analysis/wait_groups.h"

#include "profile/wait_frames.h"

/* CPU samples are grouped by application function alone, since leaf functions are many. */
static struct site find_site(const struct functions *functions, struct function_list path,
			     bool is_wait)
{
	if (is_wait || !path.count)
		return functions_find_site(functions, path, true);
	return (struct site){path.ids[functions_get_application_depth(functions, path) - 1]};
}

static struct site get_site(struct wait_groups *groups, stack_id stack, bool is_wait)
{
	struct site *site =
		&vector_get_or_extend(&groups->sites_of_stack, stack)->by_is_wait[is_wait];

	if (!site->function && stack)
		*site = find_site(groups->functions,
				  functions_resolve_stack(groups->functions, stack), is_wait);
	return *site;
}

void wait_groups_add(struct wait_groups *groups, const struct log_entry *entry, uint64_t weight)
{
	const struct profile *profile = groups->functions->profile;
	string_id lock = wait_labels_find_lock(profile, entry->labels);
	struct wait_group_key key = {
		.kind = entry->kind,
		.lock_name = strstr(profile_get_string(profile, lock), "0x") ? 0 : lock,
	};

	/* Where a thread was preempted or woken says nothing about the wait for a CPU. */
	if (entry->kind != WAIT_RUNNABLE)
		key.site = get_site(groups, entry->stack, entry->kind != WAIT_NONE);
	if (groups->is_by_waker) {
		key.waker = entry->waker;
		key.waker_site =
			get_site(groups, profile_get_related(profile, entry->related)->stack, true);
	}

	struct wait_group *group = vector_get_or_extend(
		&groups->list, intern_add(&groups->keys, &key, sizeof(key)) - 1);

	group->key = key;
	group->weight += (double)weight;
	groups->total += (double)weight;
	vector_push(&group->members, (struct group_member){entry, weight});
}

static int compare_wait_groups(const void *left_item, const void *right_item)
{
	const struct wait_group *left = left_item;
	const struct wait_group *right = right_item;

	return COMPARE(right->weight, left->weight) ?:
		       COMPARE(left->members.items[0].entry, right->members.items[0].entry);
}

void wait_groups_sort(struct wait_groups *groups)
{
	vector_sort(&groups->list, compare_wait_groups);
}

void wait_groups_release(struct wait_groups *groups)
{
	vector_for_each(group, &groups->list)
		vector_deinit(&group->members);
	vector_deinit(&groups->list);
	intern_table_release(&groups->keys);
	vector_deinit(&groups->sites_of_stack);
}

void call_path_from_stack(struct functions *functions, stack_id stack, bool is_wait, call_path *out)
{
	struct function_list path = functions_resolve_stack(functions, stack);
	struct site site = find_site(functions, path, is_wait);
	size_t length = path.count;

	out->count = 0;
	if (!site.function)
		return;
	vector_push(out, site.function);
	while (length && path.ids[length - 1] != site.function)
		length--;
	length--;
	while (length && site.caller && path.ids[length - 1] != site.caller)
		length--;
	while (length)
		vector_push(out, path.ids[--length]);
}

void wait_group_find_common_path(struct functions *functions, const struct wait_group *group,
				 bool of_wakers, call_path *out)
{
	scoped(intern_table) struct intern_table seen_stacks = {};
	scoped(vector) call_path path = {};
	bool is_wait = of_wakers || group->key.kind != WAIT_NONE;

	out->count = 0;
	if (group->key.kind == WAIT_RUNNABLE)
		return;
	vector_for_each(member, &group->members) {
		stack_id stack =
			of_wakers ? profile_get_related(functions->profile, member->entry->related)
					    ->stack :
				    member->entry->stack;
		uint32_t seen_count = intern_get_count(&seen_stacks);
		size_t common_count = 0;

		if (intern_add(&seen_stacks, &stack, sizeof(stack)) <= seen_count)
			continue;
		call_path_from_stack(functions, stack, is_wait, seen_count ? &path : out);
		if (!seen_count)
			continue;
		while (common_count < MIN(path.count, out->count) &&
		       path.items[common_count] == out->items[common_count])
			common_count++;
		out->count = common_count;
	}
}
