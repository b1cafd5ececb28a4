#include "unwind/inference/path_search.h"

constexpr uint64_t MAX_PROBE_LOOP_SIZE = 32;

struct search *search_create(struct code *code)
{
	struct search *search = alloc_resize(nullptr, 1, sizeof(*search));

	search->code = code;
	search->arch = code->arch;
	search->has_exit = false;
	search->calls_to_result = 0;
	search->visited_count = 0;
	memset(search->visited, 0, sizeof(search->visited));
	return search;
}

void search_start(struct search *search, uint64_t pc, int steps)
{
	search->steps_left = steps;
	search->has_started = search->has_unknown_successor = false;
	search->highest_access = 0;
	search->queue_length = 0;
	/* Most searches end within a few instructions, so only the used slots are cleared. */
	while (search->visited_count)
		search->visited[search->used_slots[--search->visited_count]] = 0;
	search->path = (struct path){.pc = pc};
	path_state_init(&search->path.state);
}

static bool is_first_visit(struct search *search, uint64_t address)
{
	uint32_t key = (uint32_t)address | 1U << 31;
	size_t slot = key * 0x9e3779b1U >> 16;

	for (; search->visited[slot % VISITED_SLOTS]; slot++)
		if (search->visited[slot % VISITED_SLOTS] == key)
			return false;
	if (search->visited_count == VISITED_SLOTS * 3 / 4)
		return false;
	search->visited[slot % VISITED_SLOTS] = key;
	search->used_slots[search->visited_count++] = slot % VISITED_SLOTS;
	return true;
}

/* Moves `path` to `pc`. On entry, `path->pc` follows the branch or jump to `pc`. */
static void move_path(const struct search *search, struct path *path, uint64_t pc)
{
	if (pc > path->pc + (path->forward_jump.to - path->forward_jump.from))
		path->forward_jump = (struct forward_jump){path->pc - search->instruction.size, pc};
	path->pc = pc;
}

static void enqueue_path(struct search *search, uint64_t pc)
{
	if (search->queue_length == MAX_QUEUED_PATHS) {
		search->has_unknown_successor = true;
		return;
	}

	struct path *path = &search->queue[search->queue_length++];

	*path = search->path;
	move_path(search, path, pc);
}

static bool resume_best_path(struct search *search)
{
	size_t best = 0;

	if (!search->queue_length)
		return false;
	for (size_t i = 1; i < search->queue_length; i++)
		if (search->queue[i].call_count <= search->queue[best].call_count)
			best = i;
	search->path = search->queue[best];
	search->queue[best] = search->queue[--search->queue_length];
	return true;
}

int64_t instruction_get_sp_change(const struct arch *arch, const struct instruction *instruction)
{
	int64_t change = 0;

	for (int i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if (effect->kind == EFFECT_SET && effect->number == arch->sp)
			change += effect->base == arch->sp ? effect->offset : 1;
	}
	return change;
}

/* A loop that probes a large frame's pages, or pushes arguments, has an unknown trip count. */
static bool loop_moves_sp(struct search *search, uint64_t first, uint64_t branch)
{
	struct instruction instruction;
	int64_t change = 0;

	if (branch - first > MAX_PROBE_LOOP_SIZE)
		return false;
	for (uint64_t address = first; address < branch; address += instruction.size) {
		code_decode(search->code, address, &instruction);
		if (instruction.flow >= FLOW_CALL)
			return false;
		change += instruction_get_sp_change(search->arch, &instruction);
	}
	return change < 0;
}

void search_record_call(struct search *search)
{
	struct path *path = &search->path;
	struct value sp = path->state.registers[search->arch->sp];
	int32_t sp_increase;

	if (!path->call_count++ ||
	    (value_get_difference(sp, path->sp_at_call, &sp_increase) && sp_increase > 0))
		path->sp_at_call = sp;
	path->has_just_called = true;
}

static void record_stack_accesses(struct search *search)
{
	const struct instruction *instruction = &search->instruction;
	unsigned sp = search->arch->sp;
	int32_t height;

	if (search->path.call_count || !value_get_difference(search->path.state.registers[sp],
							     value_make_initial(sp), &height))
		return;
	for (int i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if (effect->base == sp && effect->kind != EFFECT_SET && effect->offset < 1 << 28)
			search->highest_access =
				MAX(search->highest_access, height + MAX(effect->offset, 0));
	}
}

/* Executes search->instruction. Returns false if the current path ends. */
static bool run_instruction(struct search *search)
{
	const struct instruction *instruction = &search->instruction;
	struct path *path = &search->path;
	uint64_t pc = path->pc;

	/* A return is one byte on x86, or three with a pop. A longer one is the jump of a PLT. */
	search->has_unknown_successor |=
		instruction->flow == FLOW_INDIRECT_JUMP ||
		(instruction->flow == FLOW_RETURN && instruction->size > 4);
	record_stack_accesses(search);
	if (instruction->flow > FLOW_JUMP ||
	    (instruction->flow >= FLOW_BRANCH && !is_first_visit(search, pc)))
		return false;
	path_state_run(&path->state, search->arch, instruction);
	path->is_past_padded_call |= path->has_just_called && instruction->flow == FLOW_PADDING;
	path->has_just_called = false;
	if (instruction->flow >= FLOW_BRANCH ||
	    instruction_get_sp_change(search->arch, instruction))
		path->has_popped = instruction_get_sp_change(search->arch, instruction) > 0;
	path->pc += instruction->size;
	if (instruction->flow == FLOW_JUMP)
		move_path(search, path, instruction->target);
	if (instruction->flow == FLOW_BRANCH) {
		if (loop_moves_sp(search, instruction->target, pc))
			path_state_invalidate(&path->state, search->arch,
					      REGISTER_BIT(search->arch->sp));
		enqueue_path(search, instruction->target);
	}
	if (!flow_is_call(instruction->flow))
		return true;
	search_record_call(search);
	if (search->queue_length == MAX_QUEUED_PATHS)
		return true;
	enqueue_path(search, path->pc);
	return false;
}

bool search_advance(struct search *search)
{
	if (search->steps_left-- <= 0 ||
	    (search->has_started && !run_instruction(search) && !resume_best_path(search)))
		return false;
	search->has_started = true;
	code_decode(search->code, search->path.pc, &search->instruction);
	return true;
}
