/* Visits the instructions that are reachable from an address, and tracks the registers. */
#pragma once

#include "unwind/inference/path_state.h"

enum { MAX_QUEUED_PATHS = 48, VISITED_SLOTS = 2048 };

struct forward_jump {
	uint64_t from;
	uint64_t to;
};

struct path {
	uint64_t pc;
	struct forward_jump forward_jump; /* the longest jump forwards */
	unsigned call_count;		  /* calls on the path; each may be noreturn */
	bool is_past_padded_call;	  /* such a call usually ends a function */
	bool has_just_called;
	bool has_popped;	 /* since the last branch */
	struct value sp_at_call; /* the highest */
	struct path_state state;
};

/* Paths with fewer calls are visited first. */
struct search {
	struct code *code;
	const struct arch *arch;
	int steps_left;
	struct path path;		/* the current path */
	struct instruction instruction; /* the next instruction of `path` */
	bool has_started;
	unsigned calls_to_result;
	bool is_result_from_jump;
	struct forward_jump jump_to_result;
	uint64_t best_start;
	bool has_exit; /* a path from the pc has reached a return or an indirect jump */
	bool has_unknown_successor; /* some path was dropped, or ended in an indirect jump */
	int32_t highest_access;	    /* from the first sp, on paths without calls */
	size_t queue_length;
	size_t visited_count;
	uint32_t visited[VISITED_SLOTS];    /* the branches, jumps and calls */
	uint16_t used_slots[VISITED_SLOTS]; /* `visited_count` indexes into `visited` */
	struct path queue[MAX_QUEUED_PATHS];
};

/* The caller frees the result. */
struct search *search_create(struct code *code);
/* Restarts at `pc`, with a limit of `steps` instructions. */
void search_start(struct search *search, uint64_t pc, int steps);
/* Advances to the next instruction of the current path, or of a queued path. */
bool search_advance(struct search *search);
/* Counts a call on the current path. */
void search_record_call(struct search *search);

/* Returns the offset that `instruction` adds to sp, or 1 if it copies another register to sp. */
int64_t instruction_get_sp_change(const struct arch *arch, const struct instruction *instruction);
