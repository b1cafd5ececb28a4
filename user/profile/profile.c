#include "profile/profile.h"

#define FOR_EACH_TABLE(action, profile)                                                          \
	(action(&(profile)->strings), action(&(profile)->modules), action(&(profile)->frames),   \
	 action(&(profile)->stacks), action(&(profile)->processes), action(&(profile)->threads), \
	 action(&(profile)->activities), action(&(profile)->line_lists),                         \
	 action(&(profile)->label_sets), action(&(profile)->related),                            \
	 action(&(profile)->addresses_with_lines))

struct profile *profile_create(void)
{
	return NEW(struct profile);
}

void profile_clear(struct profile *profile)
{
	FOR_EACH_TABLE(intern_table_release, profile);
	vector_deinit(&profile->line_list_of_address);
}

void profile_destroy(struct profile *profile)
{
	if (profile)
		profile_clear(profile);
	free(profile);
}

size_t profile_get_memory(const struct profile *profile)
{
	size_t total = profile->line_list_of_address.capacity * sizeof(uint32_t);

	FOR_EACH_TABLE(total += intern_get_memory, profile);
	return total;
}

frame_id profile_add_marker(struct profile *profile, const char *name)
{
	struct frame marker = {.kind = FRAME_MARKER, .name = profile_add_string(profile, name)};

	return profile_add_frame(profile, &marker);
}

static int compare_labels(const void *left_item, const void *right_item, void *profile)
{
	const struct sample_label *left = left_item, *right = right_item;

	return strcmp(profile_get_string(profile, left->key), profile_get_string(profile, right->key)) ?:
		       strcmp(profile_get_string(profile, left->text), profile_get_string(profile, right->text)) ?:
		       COMPARE(left->number, right->number);
}

label_set_id profile_add_label_set(struct profile *profile, struct sample_label *labels,
				   size_t count)
{
	if (count)
		qsort_r(labels, count, sizeof(*labels), compare_labels, profile);
	return intern_add(&profile->label_sets, labels, count * sizeof(*labels));
}

void profile_set_lines(struct profile *profile, module_id module, uint64_t address,
		       struct source_lines lines)
{
	uint64_t key[] = {module, address};
	uint32_t id = intern_add(&profile->addresses_with_lines, key, sizeof(key));

	*vector_get_or_extend(&profile->line_list_of_address, id) =
		intern_add(&profile->line_lists, lines.lines, lines.count * sizeof(*lines.lines));
}

struct source_lines profile_get_lines(const struct profile *profile, module_id module,
				      uint64_t address)
{
	uint64_t key[] = {module, address};
	uint32_t id = intern_find(&profile->addresses_with_lines, key, sizeof(key));
	uint32_t list = id ? profile->line_list_of_address.items[id] : 0;

	return (struct source_lines){intern_get_key(&profile->line_lists, list),
				     intern_get_key_size(&profile->line_lists, list) /
					     sizeof(struct source_line)};
}
