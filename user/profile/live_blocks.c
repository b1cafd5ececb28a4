#include "profile/live_blocks.h"

#include "base/hash.h"
#include "profile/profile_copy.h"

struct live_block {
	struct sample sample;
	bool is_retained; /* its ids are those of live_blocks.retained */
	UT_hash_handle hh;
};

static struct live_block *find_block(const struct live_blocks *blocks, uint64_t id)
{
	struct live_block *block;

	HASH_FIND(hh, blocks->by_id, &id, sizeof(id), block);
	return block;
}

/* `stack` is the id of the block's stack in `to`, or 0 if that is not copied yet. */
static void move_block(struct sample *block, const struct profile *from, struct profile *to,
		       stack_id stack)
{
	block->stack = stack ?: profile_copy_stack(from, block->stack, to);
	block->thread = profile_copy_thread(from, block->thread, to);
	block->activities = profile_copy_activities(from, block->activities, to);
}

static const struct sample *restore_block(struct live_blocks *blocks, struct live_block *block)
{
	if (block->is_retained)
		move_block(&block->sample, blocks->retained, blocks->profile, 0);
	block->is_retained = false;
	return &block->sample;
}

static void remove_block(struct live_blocks *blocks, struct live_block *block)
{
	HASH_DEL(blocks->by_id, block);
	free(block);
}

bool live_blocks_add(struct live_blocks *blocks, const struct sample *sample)
{
	if (find_block(blocks, sample->block.id))
		return false;

	struct live_block *block = NEW(struct live_block);

	block->sample = *sample;
	block->sample.labels = block->sample.related = 0;
	HASH_ADD(hh, blocks->by_id, sample.block.id, sizeof(sample->block.id), block);
	return true;
}

bool live_blocks_change(struct live_blocks *blocks, const struct heap_change *change,
			struct sample *before)
{
	struct live_block *block = find_block(blocks, change->block_id);

	if (!block)
		return false;
	if (before)
		*before = *restore_block(blocks, block);
	if (change->action == HEAP_SHRINK)
		heap_block_shrink(&block->sample, change->remaining_size);
	else
		remove_block(blocks, block);
	return true;
}

struct error *live_blocks_send(struct live_blocks *blocks, uint8_t type, struct sink *sink)
{
	for (struct live_block *block = blocks->by_id; block; block = block->hh.next) {
		struct event event = {EVENT_SAMPLE, .sample = *restore_block(blocks, block)};

		event.sample.type = type;
		TRY(sink_send(sink, &event));
	}
	return nullptr;
}

void live_blocks_retain(struct live_blocks *blocks)
{
	scoped(profile) struct profile *previous = blocks->retained;
	/* Many blocks share a stack. The index is twice its old id, plus `is_retained`. */
	scoped(vector) VECTOR(stack_id) new_stacks = {};

	blocks->retained = profile_create();
	for (struct live_block *block = blocks->by_id; block; block = block->hh.next) {
		stack_id *stack = vector_get_or_extend(
			&new_stacks, 2 * (size_t)block->sample.stack + block->is_retained);

		move_block(&block->sample, block->is_retained ? previous : blocks->profile,
			   blocks->retained, *stack);
		*stack = block->sample.stack;
		block->is_retained = true;
	}
}

void live_blocks_deinit(struct live_blocks *blocks)
{
	while (blocks->by_id)
		remove_block(blocks, blocks->by_id);
	profile_destroy(TAKE(blocks->retained));
}
