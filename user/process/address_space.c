#include "process/address_space.h"

struct address_space *address_space_create(void)
{
	return address_space_hold(NEW(struct address_space));
}

struct address_space *address_space_hold(struct address_space *space)
{
	if (space)
		space->references++;
	return space;
}

void address_space_drop(struct address_space *space)
{
	if (!space || --space->references)
		return;
	vector_for_each(mapping, &space->mappings)
		binary_drop(mapping->binary);
	address_space_drop(space->inherited);
	free(space->mappings.items);
	free(space);
}

/* Returns the index of the highest mapping that starts at or below `address`. */
static size_t find_index_at_or_below(const struct address_space *space, uint64_t address)
{
	size_t low = 0;
	size_t high = space->mappings.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (space->mappings.items[middle].start > address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct mapping clip_mapping(struct mapping mapping, uint64_t start, uint64_t end)
{
	return (struct mapping){start, end, mapping.file_offset + (start - mapping.start),
				mapping.binary};
}

void address_space_fill(struct address_space *space, struct mapping mapping)
{
	size_t count = space->mappings.count;
	size_t first = find_index_at_or_below(space, mapping.end - 1);
	size_t end_index = first;
	struct mapping segments[3];
	size_t segment_count = 0;

	vector_reserve(&space->mappings, count + 2);

	struct mapping *items = space->mappings.items;

	while (end_index < count && items[end_index].end > mapping.start)
		end_index++;
	if (end_index > first && items[first].end > mapping.end)
		segments[segment_count++] =
			clip_mapping(items[first], mapping.end, items[first].end);
	segments[segment_count++] = mapping;
	if (end_index > first && items[end_index - 1].start < mapping.start)
		segments[segment_count++] = clip_mapping(items[end_index - 1],
							 items[end_index - 1].start, mapping.start);
	for (size_t i = 0; i < segment_count; i++)
		binary_hold(segments[i].binary);
	binary_drop(mapping.binary);
	for (size_t i = first; i < end_index; i++)
		binary_drop(items[i].binary);
	memmove(items + first + segment_count, items + end_index,
		(count - end_index) * sizeof(*items));
	memcpy(items + first, segments, segment_count * sizeof(*items));
	space->mappings.count = count - (end_index - first) + segment_count;
}

void address_space_map(struct address_space **space, struct mapping mapping)
{
	struct address_space *shared = *space;
	struct mapping existing;

	/* A JIT makes the same memory executable repeatedly. */
	if (!mapping.binary && address_space_find(shared, mapping.start, &existing) &&
	    !existing.binary && existing.end >= mapping.end)
		return;
	if (shared->references > 1) {
		*space = address_space_create();
		(*space)->inherited = address_space_hold(shared->inherited);
		vector_for_each(old, &shared->mappings) {
			binary_hold(old->binary);
			vector_push(&(*space)->mappings, *old);
		}
		address_space_drop(shared);
	}
	address_space_fill(*space, mapping);
}

bool address_space_overlaps(const struct address_space *space, uint64_t start, uint64_t end)
{
	size_t index = find_index_at_or_below(space, end - 1);

	return index < space->mappings.count && space->mappings.items[index].end > start;
}

bool address_space_find(const struct address_space *space, uint64_t address, struct mapping *out)
{
	const struct mapping *items = space->mappings.items;
	size_t index = find_index_at_or_below(space, address);
	uint64_t gap_start = index < space->mappings.count ? items[index].end : 0;
	uint64_t gap_end = index ? items[index - 1].start : UINT64_MAX;

	if (address < gap_start) {
		*out = items[index];
		return true;
	}
	if (!space->inherited || !address_space_find(space->inherited, address, out))
		return false;
	*out = clip_mapping(*out, MAX(out->start, gap_start), MIN(out->end, gap_end));
	return true;
}

bool address_space_find_next(const struct address_space *space, uint64_t start, uint64_t end,
			     struct mapping *out)
{
	uint64_t address = end;

	for (const struct address_space *layer = space; layer; layer = layer->inherited) {
		size_t index = find_index_at_or_below(layer, start);

		if (index < layer->mappings.count && layer->mappings.items[index].end > start)
			address = MIN(address, start);
		else if (index)
			address = MIN(address, layer->mappings.items[index - 1].start);
	}
	if (address == end || !address_space_find(space, address, out))
		return false;
	*out = clip_mapping(*out, address, MIN(out->end, end));
	return true;
}
