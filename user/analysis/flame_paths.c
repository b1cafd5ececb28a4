#include "analysis/flame_paths.h"

#include "analysis/names.h"
#include "profile/calls.h"

static location_id add_location(struct paths *paths, struct flame_location location)
{
	return intern_add(&paths->locations, &location, sizeof(location));
}

/* Returns name `id` without its clone suffix, which varies between builds. */
static string_id get_original_name(struct paths *paths, string_id id)
{
	string_id *original = vector_get_or_extend(&paths->original_of_name, id);
	const char *name = profile_get_string(paths->profile, id);

	if (!*original) {
		size_t size = name_get_size_without_clone(name);

		*original = name[size] ? profile_add_bytes(paths->profile, name, size) : id;
	}
	return *original;
}

static void append_locations(void *context, frame_id frame, key_list *locations)
{
	struct paths *paths = context;
	struct calls calls = frame_get_calls(paths->profile, frame);
	struct function_identities *identities =
		paths->functions ? &paths->functions->identities : &paths->identities;

	if (!identities->is_built)
		identities_build(identities, paths->profile);
	for (size_t i = 0; i < calls.count; i++) {
		struct call call = calls_get(&calls, i);
		struct flame_location location = {
			.name = get_original_name(paths, call.name),
			.kind = call.kind,
			.qualifier = profile_add_string(
				paths->profile, identities_get_qualifier(identities, frame, i)),
			.inlined = call.inlined,
			.module = profile_get_module(paths->profile, call.module)->path,
			.file = paths->with_lines ? call.file : 0,
			.line = paths->with_lines ? call.line : 0,
			.function =
				paths->functions ?
					functions_resolve_frame(paths->functions, frame).ids[i] :
					0,
		};

		vector_push(locations, add_location(paths, location));
	}
}

/* Adds a location that is not code. */
static location_id add_label_location(struct paths *paths, string_id name, uint32_t kind)
{
	/* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): LOCATION_* extend it */
	struct function function = {profile_get_string(paths->profile, name), "", kind, ""};

	return add_location(paths,
			    (struct flame_location){
				    name, kind,
				    .function = paths->functions ?
							functions_add(paths->functions, &function) :
							0});
}

static location_id add_process_location(struct paths *paths, string_id name)
{
	name = name ?: profile_add_string(paths->profile, "[unknown]");
	return add_label_location(paths, name, LOCATION_PROCESS);
}

static location_id add_wait_location(struct paths *paths, enum wait_kind wait)
{
	char name[64];

	snprintf(name, sizeof(name), "[%s, off CPU]", wait_kind_get_name(wait));
	return add_label_location(paths, profile_add_string(paths->profile, name), LOCATION_WAIT);
}

void paths_add(struct paths *paths, struct path path, uint32_t id, uint64_t weight)
{
	struct tree_stack added = {profile_get_stack(paths->profile, path.stack), .id = id,
				   .weight = weight};

	if (paths->with_process)
		added.first_key = add_process_location(paths, path.process_name);
	if (path.wait != WAIT_NONE)
		added.last_key = add_wait_location(paths, path.wait);
	stack_tree_add(&paths->tree, added, append_locations, paths);
}

static int compare_locations(const void *left_id, const void *right_id, void *context)
{
	const struct paths *paths = context;
	const struct flame_location *left =
		paths_get_location(paths, *(const location_id *)left_id);
	const struct flame_location *right =
		paths_get_location(paths, *(const location_id *)right_id);
	int order = 0;

	if (left->name != right->name)
		order = strcmp(profile_get_string(paths->profile, left->name),
			       profile_get_string(paths->profile, right->name));
	return order ? order : memcmp(left, right, sizeof(*left));
}

void paths_finish(struct paths *paths)
{
	uint32_t count = intern_get_count(&paths->locations);

	if (!count)
		return;
	for (location_id id = 1; id <= count; id++)
		vector_push(&paths->location_order, id);
	qsort_r(paths->location_order.items, count, sizeof(location_id), compare_locations, paths);
	for (uint32_t rank = 0; rank < count; rank++)
		*vector_get_or_extend(&paths->rank_of_location, paths->location_order.items[rank]) =
			rank;
	paths->tree.rank_of_key = paths->rank_of_location.items;
	stack_tree_start(&paths->tree);
}

void paths_append_short_name(const struct paths *paths, const struct flame_location *location,
			     struct buffer *out)
{
	name_append(out, profile_get_string(paths->profile, location->name),
		    profile_get_string_size(paths->profile, location->name),
		    location->kind == FRAME_NATIVE ? NAME_BARE : NAME_FULL);
}

void paths_deinit(struct paths *paths)
{
	function_identities_release(&paths->identities);
	stack_tree_release(&paths->tree);
	intern_table_release(&paths->locations);
	free(paths->original_of_name.items);
	free(paths->location_order.items);
	free(paths->rank_of_location.items);
}
