#include "symbol/dwarf/ranges.h"

enum { MAX_OVERLAPS = 16 };

static int compare_ranges(const void *left_item, const void *right_item)
{
	const struct range *left = left_item;
	const struct range *right = right_item;

	return left->start != right->start ? COMPARE(left->start, right->start) :
					     COMPARE(right->value, left->value);
}

void ranges_sort(range_list *list)
{
	vector_sort(list, compare_ranges);
}

const struct range *ranges_find(const range_list *list, uint64_t address)
{
	size_t end_index = 0;

	for (size_t end = list->count; end_index < end;) {
		size_t middle = (end_index + end) / 2;

		if (list->items[middle].start <= address)
			end_index = middle + 1;
		else
			end = middle;
	}
	for (size_t distance = 1; distance <= MIN(end_index, MAX_OVERLAPS); distance++)
		if (address < list->items[end_index - distance].end)
			return &list->items[end_index - distance];
	return nullptr;
}
