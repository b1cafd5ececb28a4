#include "format/perfetto/stack_writer.h"

/* Placeholder iid of a new frame, until the new frames are sorted. */
#define UNNUMBERED UINT32_MAX

enum { SECTION_SIZE = 4 << 10 };

struct new_stack {
	struct stack stack;
	uint32_t iid;
	size_t shared_depth; /* root frames in common with the previous stack */
};

struct new_frame {
	uint64_t address;
	module_id module;
	frame_id id;
};

static struct stack truncate_stack(struct profile *profile, struct stack stack)
{
	if (stack.depth <= MAX_STACK_DEPTH)
		return stack;

	scoped(memory) frame_id *frames = alloc_copy(stack.frames + stack.depth - MAX_STACK_DEPTH,
						     MAX_STACK_DEPTH * sizeof(*frames));

	frames[0] = profile_add_marker(profile, TRUNCATED_FRAME_NAME);
	return profile_get_stack(profile, profile_add_stack(profile, frames, MAX_STACK_DEPTH));
}

uint32_t stack_writer_add(struct stack_writer *writer, struct table_writer *sequence, stack_id id)
{
	uint32_t iid;

	if (table_writer_assign(sequence, TABLE_STACKS, id, &iid)) {
		struct stack stack =
			truncate_stack(sequence->profile, profile_get_stack(sequence->profile, id));

		vector_push(&writer->stacks, (struct new_stack){stack, iid});
		writer->total_depth += stack.depth;
	}
	return iid;
}

/* Any order suffices in which stacks with a common root prefix are adjacent. */
static int compare_stacks(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;

	return memcmp(a->frames, b->frames, MIN(a->depth, b->depth) * sizeof(frame_id)) ?:
		       COMPARE(a->depth, b->depth);
}

static int compare_frames(const void *left, const void *right)
{
	const struct new_frame *a = left, *b = right;

	return COMPARE(a->module, b->module)	       ?:
		       COMPARE(a->address, b->address) ?:
							 COMPARE(a->id, b->id);
}

static void find_new_frames(struct stack_writer *writer, struct table_writer *sequence)
{
	struct stack previous = {0};

	vector_for_each(entry, &writer->stacks) {
		struct stack stack = entry->stack;
		size_t index = 0;

		while (index < MIN(stack.depth, previous.depth) &&
		       stack.frames[index] == previous.frames[index])
			index++;
		for (entry->shared_depth = index; index < stack.depth; index++) {
			frame_id id = stack.frames[index];

			if (table_writer_find(sequence, TABLE_FRAMES, id))
				continue;

			const struct frame *frame = profile_get_frame(sequence->profile, id);

			id_map_put(&sequence->iids[TABLE_FRAMES], id, UNNUMBERED);
			vector_push(&writer->frames,
				    (struct new_frame){frame->address, frame->module, id});
		}
		previous = stack;
	}
}

static void define_frame(struct table_writer *sequence, const struct frame *frame, uint32_t iid)
{
	uint32_t name = table_write_string(sequence, TABLE_FUNCTION_NAMES, frame->name);
	uint32_t file = table_write_string(sequence, TABLE_SOURCE_PATHS, frame->file);
	uint32_t module = table_write_module(sequence, frame->module);
	Perfetto__Frame stored = PERFETTO(
		frame, .iid = iid, .function_name_id = name, SOME(mapping_id, module),
		SOME(rel_pc, frame->address), SOME(source_path_iid, file),
		SOME(line_number, frame->line), SOME(kind, stored_frame_kinds[frame->kind]),
		SOME(unnamed, frame->unnamed));

	if (frame->kind == FRAME_NATIVE) {
		uint64_t *start = vector_get_or_extend(&sequence->function_starts, name);

		stored.has_function_offset = *start != frame->function_start;
		stored.function_offset = frame->address - frame->function_start;
		*start = frame->function_start;
	}
	table_writer_define(sequence, ENTRY(FRAME), &stored);
}

/* A section of SECTION_SIZE bytes or more compresses better with its own Huffman codes. */
static void end_section(struct table_writer *sequence)
{
	if (sequence->definitions.size < SECTION_SIZE)
		return;
	table_writer_send_definitions(sequence);
	block_writer_flush(sequence->blocks);
}

static void define_frames(struct stack_writer *writer, struct table_writer *sequence)
{
	struct id_map *iids = &sequence->iids[TABLE_FRAMES];
	uint32_t iid = iids->count - writer->frames.count;

	vector_for_each(entry, &writer->frames)
		table_write_string(sequence, TABLE_FUNCTION_NAMES,
				   profile_get_frame(sequence->profile, entry->id)->name);
	end_section(sequence);
	vector_for_each(entry, &writer->frames) {
		id_map_put(iids, entry->id, ++iid);
		define_frame(sequence, profile_get_frame(sequence->profile, entry->id), iid);
		symbol_writer_use_frame(writer->symbols, entry->id);
	}
	end_section(sequence);
}

static void define_stacks(struct stack_writer *writer, struct table_writer *sequence)
{
	vector_for_each(entry, &writer->stacks) {
		uint64_t *iids = vector_reserve(&writer->frame_iids, entry->stack.depth);

		for (size_t i = entry->shared_depth; i < entry->stack.depth; i++)
			iids[i] = table_writer_find(sequence, TABLE_FRAMES, entry->stack.frames[i]);
		table_writer_define(sequence, ENTRY(CALLSTACK),
				    &(Perfetto__Callstack)PERFETTO(
					    callstack, .iid = entry->iid,
					    .n_frame_ids = entry->stack.depth, .frame_ids = iids));
	}
	end_section(sequence);
}

void stack_writer_define(struct stack_writer *writer, struct table_writer *sequence)
{
	vector_sort(&writer->stacks, compare_stacks);
	find_new_frames(writer, sequence);
	vector_sort(&writer->frames, compare_frames);
	define_frames(writer, sequence);
	define_stacks(writer, sequence);
	writer->stacks.count = writer->frames.count = writer->total_depth = 0;
}

void stack_writer_deinit(struct stack_writer *writer)
{
	free(writer->stacks.items);
	free(writer->frames.items);
	free(writer->frame_iids.items);
}
