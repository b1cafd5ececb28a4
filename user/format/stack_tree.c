#include "format/stack_tree.h"

enum { PREFETCH_DISTANCE = 24 };

/* Terminates the previous run. Returns the index of the next run, which is never 0. */
static uint32_t begin_run(struct stack_tree *tree)
{
	vector_push(&tree->runs, 0);
	return tree->runs.count;
}

void stack_tree_add(struct stack_tree *tree, struct tree_stack added, key_source *append_keys,
		    void *context)
{
	struct stack_cursor cursor = {
		.frames = added.stack.frames,
		.frames_left = added.stack.depth,
		.last_key = added.last_key,
		.id = added.id,
		.weight = added.weight,
	};

	for (size_t i = 0; i < added.stack.depth; i++) {
		uint32_t *run = vector_get_or_extend(&tree->run_of_frame, added.stack.frames[i]);

		if (*run)
			continue;
		*run = begin_run(tree);
		append_keys(context, added.stack.frames[i], &tree->runs);
	}
	if (added.first_key) {
		cursor.next = begin_run(tree);
		vector_push(&tree->runs, added.first_key);
	}
	vector_push(&tree->cursors, cursor);
}

/* Returns the next key of `cursor`, or 0 at the end of its stack. */
static inline uint32_t advance_cursor(const struct stack_tree *tree, struct stack_cursor *cursor)
{
	uint32_t last_key = cursor->last_key;

	if (tree->runs.items[cursor->next])
		return tree->runs.items[cursor->next++];
	if (!cursor->frames_left) {
		cursor->last_key = 0;
		return last_key;
	}
	cursor->frames_left--;
	cursor->next = tree->run_of_frame.items[*cursor->frames++];
	return tree->runs.items[cursor->next++];
}

/* Advances each cursor by one key, and adds a pending branch for each distinct key. */
static void find_children(struct stack_tree *tree, struct stack_cursor *cursors, size_t count,
			  uint32_t depth)
{
	uint32_t *keys = tree->next_keys.items;

	for (size_t i = 0; i < count; i++) {
		__builtin_prefetch(cursors[MIN(i + PREFETCH_DISTANCE, count - 1)].frames);
		keys[i] = advance_cursor(tree, &cursors[i]);
	}
	for (size_t i = 0; i < count; i++) {
		uint32_t *slot = vector_get_or_extend(&tree->slot_of_key, keys[i]);

		if (!*slot) {
			vector_push(&tree->pending, (struct branch){keys[i], depth});
			*slot = tree->pending.count;
		}
		tree->pending.items[*slot - 1].count++;
		tree->pending.items[*slot - 1].weight += cursors[i].weight;
	}
}

/* Descending, because pending branches are popped from the end. */
static int compare_highest_first(const void *left_item, const void *right_item, void *ranks)
{
	const struct branch *left = left_item;
	const struct branch *right = right_item;
	const uint32_t *rank_of_key = ranks;

	if (!left->key || !right->key)
		return COMPARE(right->key, left->key);
	return COMPARE(rank_of_key[right->key], rank_of_key[left->key]);
}

/* Stable partition of the parent's cursors by child. */
static void partition_cursors(struct stack_tree *tree, const struct branch *parent,
			      struct branch *children, size_t child_count)
{
	struct stack_cursor *cursors = tree->cursors.items + parent->first;
	struct stack_cursor *scratch = vector_reserve(&tree->scratch, parent->count);
	uint32_t *next_of_key = tree->slot_of_key.items;
	uint32_t offset = 0;

	for (size_t i = 0; i < child_count; offset += children[i++].count) {
		children[i].first = parent->first + offset;
		next_of_key[children[i].key] = offset;
	}
	for (size_t i = 0; i < parent->count; i++)
		scratch[next_of_key[tree->next_keys.items[i]]++] = cursors[i];
	memcpy(cursors, scratch, parent->count * sizeof(*scratch));
}

static void split_branch(struct stack_tree *tree, const struct branch *parent, uint32_t depth)
{
	size_t first_child = tree->pending.count;

	find_children(tree, tree->cursors.items + parent->first, parent->count, depth);

	struct branch *children = tree->pending.items + first_child;
	size_t child_count = tree->pending.count - first_child;

	children->first = parent->first;
	if (child_count > 1 && tree->rank_of_key)
		qsort_r(children, child_count, sizeof(*children), compare_highest_first,
			(void *)tree->rank_of_key);
	if (child_count > 1)
		partition_cursors(tree, parent, children, child_count);
	for (size_t i = 0; i < child_count; i++)
		tree->slot_of_key.items[children[i].key] = 0;
}

void stack_tree_start(struct stack_tree *tree)
{
	vector_push(&tree->runs, 0);
	vector_reserve(&tree->next_keys, tree->cursors.count);
	if (tree->cursors.count)
		split_branch(tree, &(struct branch){.count = tree->cursors.count}, 0);
}

bool stack_tree_next_branch(struct stack_tree *tree, struct branch *out)
{
	if (!tree->pending.count)
		return false;
	*out = tree->pending.items[--tree->pending.count];
	return true;
}

void stack_tree_enter(struct stack_tree *tree, const struct branch *branch)
{
	struct branch child = *branch;

	child.depth++;
	if (branch->count > 1) {
		split_branch(tree, branch, child.depth);
		return;
	}
	child.key = advance_cursor(tree, &tree->cursors.items[branch->first]);
	vector_push(&tree->pending, child);
}

void stack_tree_release(struct stack_tree *tree)
{
	vector_deinit(&tree->cursors);
	vector_deinit(&tree->runs);
	vector_deinit(&tree->run_of_frame);
	vector_deinit(&tree->pending);
	vector_deinit(&tree->next_keys);
	vector_deinit(&tree->slot_of_key);
	vector_deinit(&tree->scratch);
}
