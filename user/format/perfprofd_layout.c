#include "format/perfprofd_layout.h"

/*
 * A synthetic file has a slot for each function. Its address lies inside the slot, because readers
 * step back from a caller's address.
 */
enum { FIRST_ADDRESS = 0x10000, PAGE_BYTES = 4096, SLOT_SIZE = 16 };

struct file_key {
	uint32_t mapping; /* 0 in a synthetic file */
	text_id path;
};

struct symbol_key {
	uint64_t function_start;
	uint32_t file;
	text_id name;
};

struct builder {
	struct layout *layout;
	struct intern_table files;   /* of struct file_key */
	struct intern_table symbols; /* of struct symbol_key */
};

static struct layout_file make_file(struct dictionary *dictionary,
				    const struct dictionary_location *location)
{
	const struct frame *frame = location->frame;
	struct layout_file file = {.is_kernel = frame->kind == FRAME_KERNEL};

	if (frame->kind == FRAME_INTERPRETED || frame->kind == FRAME_JIT)
		file.path = dictionary_add_text(
			dictionary, frame->kind == FRAME_JIT ? JIT_MODULE_PATH : "[interpreted]");
	else if (location->mapping)
		file.path = dictionary_get_mapping(dictionary, location)->path;
	else
		file.path = dictionary_add_string(dictionary, frame->name);
	if (frame_is_in_file(frame)) {
		const struct dictionary_mapping *mapping =
			dictionary_get_mapping(dictionary, location);

		file.build_id_text = mapping->build_id;
		file.build_id = profile_get_module(dictionary->profile, frame->module)->build_id;
		file.size = mapping->limit - mapping->start;
		file.file_offset = mapping->file_offset;
		file.lowest_elf_address = mapping->start;
	}
	return file;
}

static uint32_t add_file(struct builder *builder, const struct dictionary_location *location)
{
	struct layout *layout = builder->layout;
	struct layout_file file = make_file(&layout->dictionary, location);
	struct file_key key = {frame_is_in_file(location->frame) ? location->mapping : 0,
			       file.path};
	uint32_t id = intern_add(&builder->files, &key, sizeof(key));

	if (id > layout->files.count)
		vector_push(&layout->files, file);
	return id - 1;
}

/* Finds or adds the symbol of `frame`. A new symbol starts at `offset`. */
static struct layout_symbol *add_symbol(struct builder *builder, uint32_t file,
					const struct frame *frame, uint64_t offset)
{
	struct layout *layout = builder->layout;
	struct source_lines resolved = {0};

	if (frame->kind == FRAME_JIT)
		resolved = profile_get_lines(layout->dictionary.profile, frame->module,
					     frame->address);

	string_id name = resolved.count ? resolved.lines[0].function : frame->name;
	struct symbol_key key = {frame->function_start, file,
				 dictionary_add_string(&layout->dictionary, name)};
	uint32_t id = intern_add(&builder->symbols, &key, sizeof(key));

	if (id > layout->symbols.count)
		vector_push(&layout->symbols,
			    (struct layout_symbol){file, key.name, offset, offset});
	return &layout->symbols.items[id - 1];
}

/* The returned address is relative to the file's mapping; layout_init() rebases it. */
static struct layout_slot assign_slot(struct builder *builder,
				      const struct dictionary_location *location)
{
	const struct frame *frame = location->frame;
	struct layout_slot slot = {.file = add_file(builder, location)};
	struct layout_file *file = &builder->layout->files.items[slot.file];

	if (!frame_is_in_file(frame)) {
		slot.address =
			add_symbol(builder, slot.file, frame, file->size + SLOT_SIZE / 2)->lowest;
		file->size = MAX(file->size, slot.address + SLOT_SIZE / 2);
		return slot;
	}
	slot.address = frame->address - file->lowest_elf_address;
	if (!file->build_id && !frame->unnamed) {
		uint64_t offset = file->file_offset + slot.address;
		struct layout_symbol *symbol = add_symbol(builder, slot.file, frame, offset);

		symbol->lowest = MIN(symbol->lowest, offset);
		symbol->highest = MAX(symbol->highest, offset);
	}
	return slot;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct layout_symbol *a = left, *b = right;

	return COMPARE(a->file, b->file) ?: COMPARE(a->lowest, b->lowest);
}

static void add_used_stacks(struct dictionary *dictionary, const struct batch *batch)
{
	scoped(memory) bool *is_used = batch_find_used_stacks(batch);
	uint32_t *locations;

	for (stack_id id = 1; id <= intern_get_count(&batch->profile->stacks); id++)
		if (is_used[id])
			dictionary_add_stack(dictionary, id, &locations);
}

void layout_init(struct layout *layout, const struct batch *batch)
{
	struct builder builder = {.layout = layout};
	uint64_t next_address = FIRST_ADDRESS;

	*layout = (struct layout){.dictionary.profile = batch->profile};
	add_used_stacks(&layout->dictionary, batch);
	vector_for_each(location, &layout->dictionary.locations)
		vector_push(&layout->slots, assign_slot(&builder, location));
	vector_for_each(file, &layout->files) {
		file->start = next_address;
		file->size = roundup(file->size, PAGE_BYTES);
		next_address += file->size + PAGE_BYTES;
	}
	vector_for_each(slot, &layout->slots)
		slot->address += layout->files.items[slot->file].start;
	vector_sort(&layout->symbols, compare_symbols);
	intern_table_release(&builder.files);
	intern_table_release(&builder.symbols);
}

void layout_deinit(struct layout *layout)
{
	dictionary_release(&layout->dictionary);
	free(layout->files.items);
	free(layout->slots.items);
	free(layout->symbols.items);
}
