#include "format/source_paths.h"

constexpr int MAX_COMPONENTS = 24;

struct suffix_group {
	uint32_t count;
	struct source_path *before;
	struct source_path *after;
};

typedef VECTOR(struct suffix_group) suffix_groups;

void source_paths_add(struct source_paths *paths, string_id path, uint8_t sides)
{
	uint32_t *id = vector_get_or_extend(&paths->id_of_string, path);

	if (!*id) {
		*id = paths->entries.count + 1;
		vector_push(&paths->entries,
			    (struct source_path){.path = path, .canonical_id = *id});
	}
	paths->entries.items[*id - 1].sides |= sides;
}

static const char *get_suffix(const struct source_paths *paths, const struct source_path *entry,
			      int component_count)
{
	const char *path = profile_get_string(paths->profile, entry->path);
	const char *start = path + strlen(path);

	while (start > path && (start[-1] != '/' || --component_count))
		start--;
	return start;
}

/* Groups the entries that have no suffix yet by their last component_count components. */
static void group_by_suffix(struct source_paths *paths, int component_count, bool is_pairing,
			    suffix_groups *groups)
{
	scoped(intern_table) struct intern_table suffixes = {0};

	vector_for_each(entry, &paths->entries) {
		if (entry->suffix || (is_pairing && entry->sides == SIDE_BOTH))
			continue;

		const char *suffix = get_suffix(paths, entry, component_count);
		struct suffix_group *group =
			vector_get_or_extend(groups, intern_add(&suffixes, suffix, strlen(suffix)));

		group->count++;
		*(entry->sides == SIDE_BEFORE ? &group->before : &group->after) = entry;
	}
}

/* Pairs the files that are on one side only, those with the longest common suffix first. */
static void pair_sides(struct source_paths *paths)
{
	for (int component_count = MAX_COMPONENTS; component_count; component_count--) {
		scoped(vector) suffix_groups groups = {0};

		group_by_suffix(paths, component_count, true, &groups);
		vector_for_each(group, &groups) {
			if (group->count != 2 || !group->before || !group->after)
				continue;
			group->before->canonical_id = group->after->canonical_id;
			group->before->suffix = "";
			group->after->sides = SIDE_BOTH;
		}
	}
}

void source_paths_resolve(struct source_paths *paths)
{
	bool has_second_side = false;

	vector_for_each(entry, &paths->entries)
		has_second_side |= entry->sides == SIDE_AFTER;
	if (has_second_side)
		pair_sides(paths);
	for (int component_count = 1; component_count <= MAX_COMPONENTS; component_count++) {
		scoped(vector) suffix_groups groups = {0};

		group_by_suffix(paths, component_count, false, &groups);
		vector_for_each(group, &groups) {
			struct source_path *entry = group->before ?: group->after;

			if (group->count == 1)
				entry->suffix = get_suffix(paths, entry, component_count);
		}
	}
	vector_for_each(entry, &paths->entries)
		entry->suffix = entry->suffix ?: profile_get_string(paths->profile, entry->path);
}

const struct source_path *source_paths_find(const struct source_paths *paths, string_id path)
{
	uint32_t id = path < paths->id_of_string.count ? paths->id_of_string.items[path] : 0;

	return id ? &paths->entries.items[paths->entries.items[id - 1].canonical_id - 1] : nullptr;
}

void source_paths_deinit(struct source_paths *paths)
{
	vector_deinit(&paths->entries);
	vector_deinit(&paths->id_of_string);
}
