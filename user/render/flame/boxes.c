#include "render/flame/boxes.h"

static int compare_boxes(const void *left_box, const void *right_box)
{
	const struct box *left = left_box;
	const struct box *right = right_box;

	if (left->weight != right->weight)
		return COMPARE(right->weight, left->weight);
	if (left->depth != right->depth)
		return COMPARE(left->depth, right->depth);
	return COMPARE(left->start, right->start);
}

static void find_boxes(struct boxes *boxes, double min_weight)
{
	struct stack_tree *tree = &boxes->paths.tree;
	uint64_t offset = 0;

	for (struct branch branch; stack_tree_next_branch(tree, &branch);) {
		if (!branch.key || branch.depth == boxes->max_rows ||
		    (double)branch.weight < min_weight) {
			offset += branch.weight;
			continue;
		}
		vector_push(&boxes->list,
			    (struct box){offset, branch.weight, branch.key, branch.depth});
		stack_tree_enter(tree, &branch);
	}
}

void boxes_lay_out(struct boxes *boxes, const struct sample_aggregator *sample_aggregator,
		   struct measure measure)
{
	vector_for_each(row, &sample_aggregator->rows) {
		struct aggregate_key key = row->key;

		if (!measure_has_type(measure, key.type))
			continue;
		paths_add(&boxes->paths,
			  path_make(sample_aggregator->profile, key.thread, key.stack, key.wait), 0,
			  row->weight);
		boxes->weight += row->weight;
		boxes->samples += row->count;
	}
	paths_finish(&boxes->paths);
	find_boxes(boxes, MAX((double)boxes->weight * boxes->min_share, 1));
	vector_sort(&boxes->list, compare_boxes);
}

void boxes_deinit(struct boxes *boxes)
{
	paths_deinit(&boxes->paths);
	free(boxes->list.items);
}
