/* Builds and frees binary trees, and does nothing else. The argument is the number of trees. */
#include <stdlib.h>

struct node {
	struct node *left, *right;
};

__attribute__((noipa)) static struct node *build_tree(int depth)
{
	struct node *node = malloc(sizeof(*node));

	if (!node)
		abort();
	node->left = depth ? build_tree(depth - 1) : nullptr;
	node->right = depth ? build_tree(depth - 1) : nullptr;
	return node;
}

__attribute__((noipa)) static void free_tree(struct node *node)
{
	if (node->left) {
		free_tree(node->left);
		free_tree(node->right);
	}
	free(node);
}

int main(int argc, char **argv)
{
	for (long count = argc > 1 ? strtol(argv[1], nullptr, 10) : 1; count > 0; count--)
		free_tree(build_tree(13));
	return 0;
}
