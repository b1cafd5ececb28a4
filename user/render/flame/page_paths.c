/* The sections of the page's data that describe stacks: functions, locations and paths. */
#include "analysis/names.h"
#include "profile/wait_frames.h"
#include "render/flame/page_encoder.h"

static uint32_t intern_path(struct page_encoder *encoder, struct path path)
{
	uint32_t *id = vector_get_or_extend(&encoder->first_id_of_stack, path.stack);

	if (*id && memcmp(&encoder->page_paths.items[*id].path, &path, sizeof(path)) != 0)
		id = vector_get_or_extend(&encoder->id_of_other,
					  intern_add(&encoder->other_paths, &path, sizeof(path)));
	if (!*id) {
		*id = MAX(encoder->page_paths.count, 1);
		vector_get_or_extend(&encoder->page_paths, *id)->path = path;
	}
	return *id;
}

uint32_t page_add_path(struct page_encoder *encoder, thread_id thread, stack_id stack,
		       enum wait_kind wait)
{
	struct path path = path_make(encoder->profile, thread, stack, wait);
	uint32_t id = intern_path(encoder, path);

	if (encoder->page_paths.items[id].id_in_set[FRAMES_ALL])
		return id;
	encoder->page_paths.items[id].id_in_set[FRAMES_ALL] = id;
	for (enum frame_set set = FRAMES_USER; set < FRAME_SET_COUNT; set++) {
		encoder->filters[set].profile = encoder->profile;
		encoder->filters[set].set = set;
		path.stack = stack_filter_apply(&encoder->filters[set], stack);

		uint32_t filtered_id = intern_path(encoder, path);

		encoder->page_paths.items[id].id_in_set[set] = filtered_id;
	}
	return id;
}

/* Returns the function that `report` gives the self weight of `path`. */
static function_id find_self_function(struct functions *functions, struct path path)
{
	if (path.wait == WAIT_RUNNABLE)
		return functions_add(functions,
				     &(struct function){RUN_QUEUE_NAME, "", FRAME_MARKER, ""});
	return functions_find_site(functions, functions_resolve_stack(functions, path.stack),
				   path.wait != WAIT_NONE)
		.function;
}

static void put_c_string(struct page_encoder *encoder, const char *text)
{
	page_put_string(encoder, profile_add_string(encoder->profile, text));
}

static void put_functions(struct page_encoder *encoder)
{
	scoped(buffer) struct buffer name = {};

	varint_append(encoder->out, functions_get_count(&encoder->functions));
	for (function_id id = 1; id <= functions_get_count(&encoder->functions); id++) {
		struct function function = functions_get(&encoder->functions, id);

		for (int detail = NAME_FULL; detail >= NAME_BARE; detail--) {
			name.size = 0;
			name_append(&name, function.name, strlen(function.name),
				    function.kind == FRAME_NATIVE ? detail : NAME_FULL);
			put_c_string(encoder, buffer_get_string(&name));
		}
		name_strip_decorations(name.data);
		put_c_string(encoder, name.data);
		varint_append(encoder->out, function.kind);
		put_c_string(encoder, function.qualifier);
		put_c_string(encoder, function.module);
	}
}

static void put_locations(struct page_encoder *encoder)
{
	varint_append(encoder->out, encoder->paths.location_order.count);
	vector_for_each(id, &encoder->paths.location_order) {
		const struct flame_location *location = paths_get_location(&encoder->paths, *id);

		varint_append(encoder->out, location->function - 1);
		varint_append(encoder->out, location->inlined);
		page_put_string(encoder, location->module);
		page_put_string(encoder, location->file);
		varint_append(encoder->out, location->line);
	}
}

static void put_steps(struct page_encoder *encoder)
{
	struct stack_tree *tree = &encoder->paths.tree;
	scoped(buffer) struct buffer depths = {0};
	scoped(buffer) struct buffer steps = {0};
	bool is_new_path = true;

	for (struct branch branch; stack_tree_next_branch(tree, &branch);) {
		if (is_new_path)
			varint_append(&steps, branch.depth); /* shared with the path before */
		is_new_path = !branch.key;
		if (branch.key) {
			varint_append(&steps, encoder->paths.rank_of_location.items[branch.key]);
			stack_tree_enter(tree, &branch);
			continue;
		}
		varint_append(&depths, branch.depth);
		for (size_t i = 0; i < branch.count; i++)
			encoder->page_paths.items[stack_tree_get_id(tree, &branch, i)].index =
				encoder->path_count;
		encoder->path_count++;
	}
	stack_tree_release(tree);
	varint_append(encoder->out, encoder->path_count);
	buffer_append(encoder->out, depths.data, depths.size);
	buffer_append(encoder->out, steps.data, steps.size);
}

/* `self_functions` is indexed by path id. */
static void put_attributes(struct page_encoder *encoder, const function_id *self_functions)
{
	const struct page_path *paths = encoder->page_paths.items;
	scoped(memory) uint32_t *ids = alloc_zeroed(encoder->path_count + 1, sizeof(*ids));

	for (uint32_t id = 1; id < encoder->page_paths.count; id++)
		if (!ids[paths[id].index] || paths[id].id_in_set[FRAMES_ALL])
			ids[paths[id].index] = id;
	for (uint32_t index = 0; index < encoder->path_count; index++)
		varint_append(encoder->out, self_functions[ids[index]] - 1);
	for (uint32_t index = 0; index < encoder->path_count; index++)
		varint_append(encoder->out, paths[ids[index]].path.wait);
	for (enum frame_set set = FRAMES_USER; set < FRAME_SET_COUNT; set++) {
		for (uint32_t index = 0; index < encoder->path_count; index++) {
			uint32_t id = paths[ids[index]].id_in_set[set] ?: ids[index];

			page_put_signed(encoder, (int64_t)paths[id].index - index);
		}
	}
}

void page_put_paths(struct page_encoder *encoder)
{
	const struct flame_page *page = encoder->page;
	scoped(memory) function_id *self_functions =
		alloc_zeroed(encoder->page_paths.count + 1, sizeof(*self_functions));

	/* A comparison omits the process, since two builds often have different names. */
	encoder->paths = (struct paths){encoder->profile, .with_process = !page->before,
					.with_lines = true, .functions = &encoder->functions};
	encoder->functions.profile = encoder->profile;
	if (page->before) {
		encoder->functions.granularity = GRANULARITY_ACROSS_BUILDS;
		identities_build_for_comparison(&encoder->functions.identities, page->before,
						page->sample_aggregator);
	}
	/* The tree points into the profile's stacks, so no stack may be added from here on. */
	for (uint32_t id = 1; id < encoder->page_paths.count; id++) {
		struct path path = encoder->page_paths.items[id].path;

		paths_add(&encoder->paths, path, id, 0);
		self_functions[id] = find_self_function(&encoder->functions, path);
	}
	paths_finish(&encoder->paths);
	put_functions(encoder);
	put_locations(encoder);
	put_steps(encoder);
	put_attributes(encoder, self_functions);
}

void page_paths_deinit(struct page_encoder *encoder)
{
	paths_deinit(&encoder->paths);
	functions_release(&encoder->functions);
	for (size_t set = 0; set < FRAME_SET_COUNT; set++)
		stack_filter_deinit(&encoder->filters[set]);
	vector_deinit(&encoder->page_paths);
	vector_deinit(&encoder->first_id_of_stack);
	intern_table_release(&encoder->other_paths);
	vector_deinit(&encoder->id_of_other);
}
