/*
 * Heap profiles in the model. A sampled block is a sample of type alloc_space, followed by the
 * EVENT_HEAP events that change it. A file of the daemon starts with the blocks that earlier files
 * allocated, as samples of type inuse_space. heap_measures.h derives all other samples.
 */
#pragma once

#include "profile/sample_type.h"

/* A recording with a heap profile has these types, adjacent and in this order. */
enum heap_type {
	HEAP_ALLOC_SPACE,
	HEAP_ALLOC_OBJECTS,
	HEAP_INUSE_SPACE,
	HEAP_INUSE_OBJECTS,
	HEAP_PEAK_SPACE,
	HEAP_TYPE_COUNT,
};

struct heap_settings {
	uint64_t session_id; /* the scope of block ids; 0 if the recording has no blocks */
	bool is_attached;    /* processes may have allocated memory before the session began */
};

struct heap_block {
	uint64_t id;   /* 0 if the sample is not a block */
	uint64_t size; /* in bytes; the sample's weight is this divided by its probability */
};

/* The numbers are stored in traces. */
enum heap_action : uint8_t {
	HEAP_FREE,
	HEAP_SHRINK,  /* a part of a mapping was unmapped */
	HEAP_EXIT,    /* its process exited without freeing it */
	HEAP_UNTRACK, /* frees were lost, so the block may or may not be in use */
	HEAP_ACTION_COUNT,
};

struct heap_change {
	uint64_t time_ns;
	uint64_t block_id;
	uint64_t remaining_size; /* with HEAP_SHRINK */
	enum heap_action action;
};

struct sample;

/* Appends the heap types, and makes inuse_space the default. */
void heap_add_types(struct sample_types *types);
/* Returns the index of alloc_space, or -1 unless `types` has all the heap types. */
int heap_find_first_type(const struct sample_types *types);
/* Returns the number of allocations that `block` stands for, rounded without bias. */
uint64_t heap_block_get_object_count(const struct sample *block);
/* Reduces the size and the weight of `block` in proportion. */
void heap_block_shrink(struct sample *block, uint64_t remaining_size);
