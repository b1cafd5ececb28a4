/*
 * Depth-first traversal of the prefix tree of a set of stacks, without building the tree or copying
 * the stacks. Each frame expands to one or more keys, and stacks share a branch while their keys
 * are equal.
 */
#pragma once

#include "profile/profile.h"

typedef VECTOR(uint32_t) key_list;

/* A position in one stack, advancing from the root. */
struct stack_cursor {
	const frame_id *frames;
	uint32_t frames_left;
	uint32_t next; /* in the tree's runs */
	uint32_t last_key;
	uint32_t id;
	uint64_t weight;
};

struct branch {
	uint32_t key; /* 0 for the stacks that end at its parent */
	uint32_t depth;
	uint32_t first; /* index in the tree's cursors */
	uint32_t count;
	uint64_t weight;
};

/* A zeroed tree is empty. */
struct stack_tree {
	const uint32_t *rank_of_key; /* orders siblings, if it is set; ends come first */

	VECTOR(struct stack_cursor) cursors;
	key_list runs; /* each is ended by 0 */
	VECTOR(uint32_t) run_of_frame;
	VECTOR(struct branch) pending;
	/* For sorting a branch's cursors by their next keys. */
	key_list next_keys;
	VECTOR(uint32_t) slot_of_key;
	VECTOR(struct stack_cursor) scratch;
};

struct tree_stack {
	struct stack stack;
	uint32_t first_key; /* unless 0, these two go before and after the frames' keys */
	uint32_t last_key;
	uint32_t id;
	uint64_t weight;
};

/* Appends the frame's keys: at least one, and none of them 0. It is called once for each frame. */
typedef void key_source(void *context, frame_id frame, key_list *keys);

void stack_tree_add(struct stack_tree *tree, struct tree_stack added, key_source *append_keys,
		    void *context);
/* Call it once, after the last stack was added. */
void stack_tree_start(struct stack_tree *tree);
/* Pops the next branch; returns false at the end. Its children are skipped unless it is entered. */
bool stack_tree_next_branch(struct stack_tree *tree, struct branch *out);
void stack_tree_enter(struct stack_tree *tree, const struct branch *branch);
void stack_tree_release(struct stack_tree *tree);

/* Returns the id of the stack at `index` in `branch`. */
static inline uint32_t stack_tree_get_id(const struct stack_tree *tree, const struct branch *branch,
					 size_t index)
{
	return tree->cursors.items[branch->first + index].id;
}
