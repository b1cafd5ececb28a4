#include "runtime/python/open_waits.h"

#include "runtime/python/frame_list.h"

void python_open_waits_deinit(python_open_waits *waits)
{
	vector_for_each(wait, waits)
		buffer_release(&wait->items);
	vector_deinit(waits);
}

static bool has_suspended_task(struct reader items)
{
	for (struct python_frame_list list; python_read_frame_list(&items, &list);)
		if (list.start.marker == PYTHON_SUSPENDED_TASK)
			return true;
	return false;
}

struct reader python_open_waits_update(python_open_waits *waits, const struct sample_header *head,
				       struct reader items)
{
	if (!(head->flags & (SAMPLE_WAIT_IS_OPEN | SAMPLE_WAIT_CONTINUES)))
		return items;
	vector_for_each(wait, waits) {
		if (wait->tid != head->tid)
			continue;
		if (head->flags & SAMPLE_WAIT_CONTINUES) {
			/* A segment of the next wait can arrive before that wait's first one. */
			size_t size = wait->has_ended ? 0 : wait->items.size;

			wait->has_ended |= !(head->flags & SAMPLE_WAIT_IS_OPEN);
			return reader_make(wait->items.data, size);
		}
		buffer_release(&wait->items);
		*wait = waits->items[--waits->count];
		break;
	}
	if (has_suspended_task(items)) {
		struct python_open_wait wait = {head->tid};

		buffer_append(&wait.items, items.at, reader_get_remaining(&items));
		vector_push(waits, wait);
	}
	return items;
}
