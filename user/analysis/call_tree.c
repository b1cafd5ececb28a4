#include "analysis/call_tree.h"

#include <math.h>

/*
 * A callee is folded into its caller's row if it has at least this share of the row's total and the
 * remainder is negligible.
 */
#define FOLDED_SHARE 0.75

/* A cursor that iterates over the calls of one stack. */
struct call_cursor {
	const frame_id *frames;
	double weight;
	uint32_t depth;
	uint32_t frame; /* frame index of the next call; out of range at the end */
	uint32_t call;	/* call index in that frame, in the direction of iteration */
	uint32_t next;	/* next cursor of the same node; 0 ends the list */
};

struct node {
	function_id function;
	uint32_t cursors;
	uint32_t first_child; /* children are contiguous, heaviest first */
	uint32_t child_count;
	double total;
	double self; /* weight of the stacks that end at this node */
	bool is_shown;
	bool is_folded; /* into its parent's row */
};

struct tree {
	struct functions *functions;
	bool is_upward;
	bool folds;
	enum name_detail name_detail;
	double negligible_weight; /* maximum weight that folding may hide in a row */
	double heaviest_omitted;
	VECTOR(struct call_cursor) initial_cursors;
	VECTOR(struct call_cursor) cursors; /* index 0 is unused */
	VECTOR(struct node) nodes;	    /* index 0 is the parent of all roots */
	VECTOR(uint32_t) node_of_function;
	VECTOR(function_id) canonical_functions;
	struct intern_table names;
	VECTOR(function_id) function_of_name;
	VECTOR(uint32_t) heap; /* max-heap of candidate nodes for the next row */
};

static void tree_release(struct tree *tree)
{
	vector_deinit(&tree->initial_cursors);
	vector_deinit(&tree->cursors);
	vector_deinit(&tree->nodes);
	vector_deinit(&tree->node_of_function);
	vector_deinit(&tree->canonical_functions);
	intern_table_release(&tree->names);
	vector_deinit(&tree->function_of_name);
	vector_deinit(&tree->heap);
}

static bool is_heavier(const struct tree *tree, uint32_t left, uint32_t right)
{
	const struct node *nodes = tree->nodes.items;

	return nodes[left].total != nodes[right].total ? nodes[left].total > nodes[right].total :
							 left < right;
}

static void push_candidate(struct tree *tree, uint32_t node)
{
	size_t index = tree->heap.count;

	vector_push(&tree->heap, node);
	for (; index && is_heavier(tree, node, tree->heap.items[(index - 1) / 2]);
	     index = (index - 1) / 2)
		tree->heap.items[index] = tree->heap.items[(index - 1) / 2];
	tree->heap.items[index] = node;
}

static uint32_t pop_candidate(struct tree *tree)
{
	uint32_t *heap = tree->heap.items;
	uint32_t top = heap[0];
	uint32_t last = heap[--tree->heap.count];
	size_t index = 0;

	for (size_t child = 1; child < tree->heap.count; index = child, child = 2 * index + 1) {
		child += child + 1 < tree->heap.count &&
			 is_heavier(tree, heap[child + 1], heap[child]);
		if (!is_heavier(tree, heap[child], last))
			break;
		heap[index] = heap[child];
	}
	heap[index] = last;
	return top;
}

/* Returns the first function seen with the same displayed name, module and qualifier. */
static function_id get_canonical_function(struct tree *tree, function_id function)
{
	function_id *canonical = vector_get_or_extend(&tree->canonical_functions, function);

	if (*canonical)
		return *canonical;

	scoped(buffer) struct buffer key = {};
	struct function identity = functions_get(tree->functions, function);

	name_append(&key, identity.name, strlen(identity.name), tree->name_detail);
	buffer_append_char(&key, '\0');
	buffer_printf(&key, "%s\n%s", identity.module, identity.qualifier);

	function_id *first = vector_get_or_extend(&tree->function_of_name,
						  intern_add(&tree->names, key.data, key.size));

	*first = *first ?: function;
	*canonical = *first;
	return *canonical;
}

/* Advances `cursor` to the next function other than `current`. Returns 0 at the end. */
static function_id advance_cursor(struct tree *tree, struct call_cursor *cursor,
				  function_id current)
{
	while (cursor->frame < cursor->depth) {
		struct function_list list =
			functions_resolve_frame(tree->functions, cursor->frames[cursor->frame]);
		size_t index = tree->is_upward ? list.count - 1 - cursor->call : cursor->call;
		function_id function = get_canonical_function(tree, list.ids[index]);

		if (++cursor->call == list.count) {
			cursor->call = 0;
			cursor->frame += tree->is_upward ? -1 : 1;
		}
		if (function != current)
			return function;
	}
	return 0;
}

static int compare_nodes(const void *left_item, const void *right_item, void *functions)
{
	const struct node *left = left_item;
	const struct node *right = right_item;

	return COMPARE(right->total, left->total) ?:
		       functions_compare(functions, left->function, right->function);
}

/* Creates the children of `parent` and distributes its cursors among them. */
static void expand_node(struct tree *tree, uint32_t parent)
{
	uint32_t first = tree->nodes.count;
	function_id current = tree->nodes.items[parent].function;

	for (uint32_t index = tree->nodes.items[parent].cursors, next; index; index = next) {
		struct call_cursor *cursor = &tree->cursors.items[index];
		function_id function = advance_cursor(tree, cursor, current);
		uint32_t *child = vector_get_or_extend(&tree->node_of_function, function);

		next = cursor->next;
		if (!function) {
			tree->nodes.items[parent].self += cursor->weight;
			continue;
		}
		if (*child < first) {
			*child = tree->nodes.count;
			vector_push(&tree->nodes, (struct node){.function = function});
		}
		tree->nodes.items[*child].total += cursor->weight;
		cursor->next = tree->nodes.items[*child].cursors;
		tree->nodes.items[*child].cursors = index;
	}
	tree->nodes.items[parent].first_child = first;
	tree->nodes.items[parent].child_count = tree->nodes.count - first;
	qsort_r(tree->nodes.items + first, tree->nodes.count - first, sizeof(struct node),
		compare_nodes, tree->functions);
}

/* Marks node `index` and its folded descendants as shown, and pushes their children on the heap. */
static void select_row(struct tree *tree, uint32_t index)
{
	double row_total = tree->nodes.items[index].total;
	double min_folded_total =
		fmax(FOLDED_SHARE * row_total, row_total - tree->negligible_weight);

	for (;;) {
		expand_node(tree, index);

		struct node *node = &tree->nodes.items[index];
		struct node *heaviest = &tree->nodes.items[node->first_child];

		node->is_shown = true;
		if (!tree->folds || !index || !node->child_count ||
		    heaviest->total < min_folded_total) {
			for (uint32_t i = 0; i < node->child_count; i++)
				push_candidate(tree, node->first_child + i);
			return;
		}
		heaviest->is_folded = true;
		if (node->child_count > 1)
			tree->heaviest_omitted = fmax(tree->heaviest_omitted, heaviest[1].total);
		index = node->first_child;
	}
}

/* Appends the row that starts at `node`. Returns the last node that is folded into the row. */
static const struct node *append_row(const struct tree *tree, const struct node *node,
				     struct call_tree_row row, struct call_tree *out)
{
	row.total = node->total;
	row.first_function = out->functions.count;
	for (;; node = &tree->nodes.items[node->first_child]) {
		vector_push(&out->functions, node->function);
		row.function_count++;
		row.self += node->self;
		if (!node->child_count || !tree->nodes.items[node->first_child].is_folded)
			break;
	}
	vector_push(&out->rows, row);
	return node;
}

/* The siblings that remain to be shown at one depth. */
struct level {
	const struct node *next;
	const struct node *end;
};

static struct level get_child_level(const struct tree *tree, const struct node *parent)
{
	const struct node *first = &tree->nodes.items[parent->first_child];
	struct level level = {first, first};

	while (level.end < first + parent->child_count && level.end->is_shown)
		level.end++;
	return level;
}

static void collect_rows(const struct tree *tree, struct call_tree *out)
{
	scoped(vector) VECTOR(struct level) levels = {0};

	vector_push(&levels, get_child_level(tree, tree->nodes.items));
	while (levels.count) {
		size_t depth = levels.count - 1;

		if (levels.items[depth].next == levels.items[depth].end) {
			levels.count--;
			continue;
		}

		const struct node *node = levels.items[depth].next++;
		struct call_tree_row row = {.depth = depth,
					    .has_next_sibling = levels.items[depth].next !=
								levels.items[depth].end};

		node = append_row(tree, node, row, out);
		vector_push(&levels, get_child_level(tree, node));
	}
}

static double peek_next_total(const struct tree *tree)
{
	return tree->nodes.items[tree->heap.items[0]].total;
}

/* Rebuilds the tree with at most `rows` rows. Returns whether all rows were used. */
static bool build_nodes(struct tree *tree, size_t rows)
{
	tree->cursors.count = tree->nodes.count = tree->node_of_function.count = 0;
	tree->heaviest_omitted = 0;
	vector_push(&tree->cursors, (struct call_cursor){0});
	vector_for_each(start, &tree->initial_cursors) {
		start->next = tree->cursors.count - 1;
		vector_push(&tree->cursors, *start);
	}
	vector_push(&tree->nodes, (struct node){.cursors = tree->initial_cursors.count});
	select_row(tree, 0);
	/* A branch is not shown if folding has hidden a heavier branch. */
	for (; rows && tree->heap.count && peek_next_total(tree) >= tree->heaviest_omitted; rows--)
		select_row(tree, pop_candidate(tree));
	if (tree->heap.count)
		tree->heaviest_omitted = fmax(tree->heaviest_omitted, peek_next_total(tree));
	return !rows;
}

static struct call_cursor create_cursor(const struct functions *functions,
					const struct weights *weights, stack_id id)
{
	struct stack stack = profile_get_stack(functions->profile, id);

	return (struct call_cursor){stack.frames, weights_get_stack_weight(weights, id),
				    stack.depth};
}

/* Positions `cursor` at the outermost call in `matches`. Returns false if there is none. */
static bool seek_match(struct functions *functions, const struct matches *matches,
		       struct call_cursor *cursor)
{
	for (; cursor->frame < cursor->depth; cursor->frame++) {
		struct function_list list =
			functions_resolve_frame(functions, cursor->frames[cursor->frame]);

		for (size_t i = 0; i < list.count; i++) {
			if (matches_include(matches, list.ids[i])) {
				cursor->call = list.count - 1 - i;
				return true;
			}
		}
	}
	return false;
}

/* Returns the number of frames of stack `id` up to and including its wait's call site. */
static uint32_t count_frames_to_wait_site(struct functions *functions, stack_id id)
{
	function_id site =
		functions_find_site(functions, functions_resolve_stack(functions, id), true)
			.function;
	struct stack stack = profile_get_stack(functions->profile, id);

	for (size_t depth = stack.depth; depth; depth--) {
		struct function_list list =
			functions_resolve_frame(functions, stack.frames[depth - 1]);

		for (size_t i = 0; i < list.count; i++)
			if (list.ids[i] == site)
				return depth;
	}
	return stack.depth;
}

/* Moves the waiting time of `cursor` to a cursor that omits the system call path. */
static void split_off_waits(struct tree *tree, const struct weights *weights, stack_id stack,
			    struct call_cursor *cursor)
{
	struct call_cursor waits = *cursor;

	waits.weight = weights->items[stack].blocked + weights->items[stack].runnable;
	if (!waits.weight)
		return;
	waits.depth = count_frames_to_wait_site(tree->functions, stack);
	vector_push(&tree->initial_cursors, waits);
	cursor->weight = weights->items[stack].on_cpu;
}

void call_tree_build(struct functions *functions, const struct weights *weights,
		     struct call_tree_options options, struct call_tree *out)
{
	scoped(tree) struct tree tree = {
		.functions = functions,
		.is_upward = options.callers_of != nullptr,
		.folds = options.folds,
		.name_detail = options.folds ? NAME_BARE : NAME_FULL,
	};

	for (stack_id stack = 0; (stack = weights_find_next_stack(weights, stack));) {
		struct call_cursor cursor = create_cursor(functions, weights, stack);

		if (options.callers_of && !seek_match(functions, options.callers_of, &cursor))
			continue;
		tree.negligible_weight += cursor.weight / 2 / (double)options.max_rows;
		if (options.folds && !options.callers_of)
			split_off_waits(&tree, weights, stack, &cursor);
		if (cursor.weight)
			vector_push(&tree.initial_cursors, cursor);
	}
	/* Folding hides no branch while there are unused rows. */
	while (!build_nodes(&tree, options.max_rows) && tree.heaviest_omitted &&
	       tree.heaviest_omitted / 2 < tree.negligible_weight)
		tree.negligible_weight = tree.heaviest_omitted / 2;
	collect_rows(&tree, out);
	out->name_detail = tree.name_detail;
	out->heaviest_omitted = tree.heaviest_omitted;
}

void call_tree_deinit(struct call_tree *tree)
{
	vector_deinit(&tree->rows);
	vector_deinit(&tree->functions);
}
