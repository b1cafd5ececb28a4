/* The heap blocks in use, for a sink that streams: their stacks outlive EVENT_CLEAR. */
#pragma once

#include "profile/sink.h"

struct live_block;

/* Zero-initialize, then set `profile`. */
struct live_blocks {
	struct profile *profile;
	struct profile *retained; /* the tables of the blocks from before the last clear */
	struct live_block *by_id;
};

/* Returns false, and ignores `block`, if its id is in use. */
bool live_blocks_add(struct live_blocks *blocks, const struct sample *block);
/* Returns false if the block is unknown. Stores its previous state unless `before` is nullptr. */
bool live_blocks_change(struct live_blocks *blocks, const struct heap_change *change,
			struct sample *before);
/* Sends each block as a sample of `type`. */
[[nodiscard]] struct error *live_blocks_send(struct live_blocks *blocks, uint8_t type,
					     struct sink *sink);
/* Call it at EVENT_CLEAR. */
void live_blocks_retain(struct live_blocks *blocks);
/* Removes all blocks. `blocks` stays usable. */
void live_blocks_deinit(struct live_blocks *blocks);
